// How the tabs of an origin share one broker. Its owner listens in a lobby, and each connection gets a channel of its own.
import { Buffer } from 'node:buffer';
import type { Pipe, PipeEvents } from '../net/pipe';
import { ownerLock, takeLock, whenFree } from './locks';

/** Milliseconds that the owner has to answer. */
const PATIENCE = 15_000;
/** A receiver reports after this many bytes, which is what bounds the messages under way. */
const RECEIPT_SIZE = 128 << 10;
/** Milliseconds between nudges. A page in the back/forward cache keeps its locks, until a message makes it go for good. */
const NUDGE_INTERVAL = 1000;

type LobbyMessage = { type: 'open' } | { type: 'hello'; id: string };
/** Bytes, a receipt for so many of them, or a word. */
type PipeMessage = Uint8Array | number | 'welcome' | 'nudge' | 'end';

const lobbyOf = (store: string) => new BroadcastChannel(`leveret lobby:${store}`);
const endLock = (id: string, side: 'owner' | 'guest') => `leveret ${side}:${id}`;

/** Each end holds a lock, and takes the release of the other's for a hang-up. */
class TabPipe implements Pipe {
  buffered = 0;
  readonly closing = new AbortController();
  onWelcome = (): void => {};
  private readonly channel: BroadcastChannel;
  private events: PipeEvents | undefined;
  private unreported = 0;
  private isPaused = false;
  private readonly nudges = setInterval(() => this.post('nudge'), NUDGE_INTERVAL);

  constructor(
    id: string,
    private readonly letGo: () => void,
  ) {
    this.channel = new BroadcastChannel(`leveret pipe:${id}`);
    this.channel.onmessage = ({ data }) => this.onMessage(data);
  }

  listen(events: PipeEvents): void {
    this.events = events;
    if (this.closing.signal.aborted) queueMicrotask(() => events.close());
  }

  /** A copy, because posting a view would send the whole of its buffer. */
  write(bytes: Buffer): void {
    this.buffered += bytes.length;
    this.post(new Uint8Array(bytes));
  }

  setPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    this.report();
  }

  /** The other end lets go when it has read this, so the lock cannot overtake the last bytes. */
  end(): void {
    this.post('end');
  }

  destroy(): void {
    if (this.closing.signal.aborted) return;
    this.closing.abort();
    clearInterval(this.nudges);
    this.channel.close();
    this.letGo();
    queueMicrotask(() => this.events?.close());
  }

  post(message: PipeMessage): void {
    if (!this.closing.signal.aborted) this.channel.postMessage(message);
  }

  watch(lock: string): void {
    whenFree(lock, this.closing.signal, () => this.destroy());
  }

  private onMessage(message: PipeMessage): void {
    if (message === 'welcome') {
      this.onWelcome();
    } else if (message === 'end') {
      this.destroy();
    } else if (typeof message === 'number') {
      this.buffered -= message;
      this.events?.drain();
    } else if (message !== 'nudge') {
      this.unreported += message.length;
      this.events?.data(Buffer.from(message.buffer, message.byteOffset, message.length));
      this.report();
    }
  }

  private report(): void {
    if (this.isPaused || this.unreported < RECEIPT_SIZE) return;
    this.post(this.unreported);
    this.unreported = 0;
  }
}

/** Answers other tabs until the returned function is called. */
export function serveTabs(store: string, admit: (pipe: Pipe, name: string) => void): () => void {
  const lobby = lobbyOf(store);
  lobby.onmessage = async ({ data }: MessageEvent<LobbyMessage>) => {
    // The lock also keeps a repeated hello from being answered twice.
    const letGo = data.type === 'hello' && (await takeLock(endLock(data.id, 'owner')));
    if (!letGo) return;
    const pipe = new TabPipe(data.id, letGo);
    pipe.watch(endLock(data.id, 'guest'));
    pipe.post('welcome');
    admit(pipe, `tab ${data.id.slice(0, 8)}`);
  };
  lobby.postMessage({ type: 'open' } satisfies LobbyMessage);
  return () => lobby.close();
}

/** A pipe to the tab that owns the store, or `undefined` if it has no owner any more. */
export async function joinTabs(store: string): Promise<Pipe | undefined> {
  const id = crypto.randomUUID();
  const pipe = new TabPipe(id, (await takeLock(endLock(id, 'guest'))) as () => void);
  const lobby = lobbyOf(store);
  const waiting = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  let isWelcome = false;
  try {
    isWelcome = await new Promise<boolean>((resolve, reject) => {
      const hello = () => lobby.postMessage({ type: 'hello', id } satisfies LobbyMessage);
      lobby.onmessage = ({ data }: MessageEvent<LobbyMessage>) => data.type === 'open' && hello();
      pipe.onWelcome = () => resolve(true);
      whenFree(ownerLock(store), waiting.signal, () => resolve(false));
      timer = setTimeout(() => reject(new Error(`The tab that owns indexeddb:${store} does not answer`)), PATIENCE);
      hello();
    });
    if (isWelcome) pipe.watch(endLock(id, 'owner'));
    return isWelcome ? pipe : undefined;
  } finally {
    clearTimeout(timer);
    waiting.abort();
    lobby.close();
    if (!isWelcome) pipe.destroy();
  }
}
