import { fillFromRows, type Row, toRows } from '../storage/rows';
import type { Layout, Segment, Storage } from '../storage/storage';
import { ownerLock, takeLock } from './locks';

/** Chromium moves larger values into files of their own, which costs more syncs. */
const ROW_SIZE = 60 << 10;
/** Small segments keep a batch well within the ballast. */
const LAYOUT: Layout = { segmentSize: 512 << 10, sectorSize: 0, reserve: 8 << 20 };
/**
 * Browsers do not tell a page its real quota. So this much is kept filled, and given up when the quota is reached: it
 * takes the writes that are under way, and the acks that make room.
 */
const BALLAST = 2 << 20;
/** Milliseconds between tries to put the ballast back. */
const BALLAST_RETRY = 1000;

/** Segment, end and start: sorted by their ends, the rows that a read needs are one range. */
type Key = [number, number, number];

interface Stores {
  journal: IDBObjectStore;
  meta: IDBObjectStore;
}

function result<Value>(request: IDBRequest<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

const isQuota = (error: unknown): boolean => (error as Error | null)?.name === 'QuotaExceededError';

/** A journal in IndexedDB. Its owner holds a Web Lock, and each change checks that no later owner has raised the epoch. */
export class IndexedDbStorage implements Storage {
  readonly name: string;
  private database!: IDBDatabase;
  private letGo = async (): Promise<void> => {};
  private onLost = (_error: Error): void => {};
  private epoch: number | undefined;
  /** What is left of the ballast's room, while it is given up. */
  private spare: number | undefined;
  private nextBallastTry = 0;

  constructor(private readonly store: string) {
    this.name = `indexeddb:${store}`;
  }

  async open({ create }: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }> {
    const letGo = await takeLock(ownerLock(this.store), () => this.onLost(this.deposed()));
    if (!letGo) {
      const text = `${this.name} is in use by another tab or worker. Use connect('${this.name}'), which shares its broker.`;
      throw Object.assign(new Error(text), { code: 'LEVERET_IN_USE' });
    }
    this.letGo = letGo;
    try {
      this.database = await this.openDatabase(create);
      this.database.onclose = () => this.onLost(new Error('the browser has closed the database'));
      this.database.onversionchange = () => this.onLost(new Error('the database is being deleted'));
      if (create) await this.claim();
      const sizes = new Map((await this.keys()).map(([segment, end]) => [segment, end]));
      return { segments: [...sizes].map(([id, size]) => ({ id, size })), layout: LAYOUT };
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  watch(onLost: (error: Error) => void): void {
    this.onLost = onLost;
  }

  async write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    await this.changeUsingBallast(({ journal }) => {
      for (const row of toRows(offset, bytes, ROW_SIZE)) put(journal, segment, row);
    });
    if (this.spare !== undefined) this.spare -= bytes.length;
  }

  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    const range = IDBKeyRange.bound([segment, offset + 1], [segment, offset + into.length + ROW_SIZE]);
    fillFromRows(into, offset, await result(this.database.transaction('journal').objectStore('journal').getAll(range)));
  }

  truncate(segment: number, size: number): Promise<void> {
    return this.changeUsingBallast(({ journal }) => {
      const range = IDBKeyRange.bound([segment, size + 1], [segment + 1]);
      journal.get(range).onsuccess = function () {
        const first: Row | undefined = this.result;
        journal.delete(range);
        if (first && first.offset < size)
          put(journal, segment, { ...first, bytes: first.bytes.subarray(0, size - first.offset) });
      };
    });
  }

  async remove(segment: number): Promise<void> {
    await this.change(({ journal }) => journal.delete(IDBKeyRange.bound([segment], [segment + 1])));
    if (this.spare !== undefined) this.spare = Math.min(this.spare + LAYOUT.segmentSize, BALLAST);
  }

  async free(): Promise<number> {
    if (this.spare !== undefined && performance.now() >= this.nextBallastTry) await this.placeBallast();
    return this.spare === undefined ? Number.MAX_SAFE_INTEGER : Math.max(this.spare, 0);
  }

  async close(): Promise<void> {
    this.database?.close();
    await this.letGo();
  }

  private deposed(): Error {
    return new Error('another tab has taken it over');
  }

  private async openDatabase(create: boolean): Promise<IDBDatabase> {
    const request = indexedDB.open(`leveret:${this.store}`, 1);
    request.onupgradeneeded = () => {
      if (!create) return request.transaction?.abort();
      for (const name of ['journal', 'meta']) request.result.createObjectStore(name);
    };
    return result(request).catch((error) => {
      throw error?.name === 'AbortError' && !create ? new Error(`There is no journal in ${this.name}`) : error;
    });
  }

  private keys(): Promise<Key[]> {
    return result(this.database.transaction('journal').objectStore('journal').getAllKeys()) as Promise<Key[]>;
  }

  /** Raises the epoch. From here on, an earlier owner that still runs can change nothing. */
  private async claim(): Promise<void> {
    let epoch = 0;
    let hasBallast = false;
    this.epoch = undefined;
    await this.changeUsingBallast(({ meta }) => {
      meta.get('epoch').onsuccess = function () {
        epoch = (this.result ?? 0) + 1;
        meta.put(epoch, 'epoch');
      };
      meta.count('ballast').onsuccess = function () {
        hasBallast = this.result > 0;
      };
    });
    this.epoch = epoch;
    if (!hasBallast) await this.placeBallast();
  }

  /** It is tried with a margin, so that publishers are not let in only to meet the quota again at once. */
  private async placeBallast(): Promise<void> {
    this.nextBallastTry = performance.now() + BALLAST_RETRY;
    try {
      await this.change(({ meta }) => {
        meta.put(noise(BALLAST), 'ballast');
        meta.put(noise(LAYOUT.segmentSize), 'margin');
      });
      await this.change(({ meta }) => meta.delete('margin'));
      this.spare = undefined;
    } catch (error) {
      if (!isQuota(error)) throw error;
      this.spare ??= BALLAST;
    }
  }

  private async changeUsingBallast(make: (stores: Stores) => void): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.change(make);
      } catch (error) {
        if (!isQuota(error) || tries > 20) throw error;
      }
      this.spare ??= BALLAST;
      this.nextBallastTry = performance.now() + BALLAST_RETRY;
      await this.change(({ meta }) => meta.delete(IDBKeyRange.only('ballast')));
      // The browser takes a moment to count what was deleted as free.
      if (tries > 1) await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }

  private change(make: (stores: Stores) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      const transaction = this.database.transaction(['journal', 'meta'], 'readwrite', { durability: 'strict' });
      const meta = transaction.objectStore('meta');
      const stored = meta.get('epoch');
      // The changes are sent without waiting for the answer. The transaction cannot commit before this has run.
      stored.onsuccess = () => {
        if (this.epoch === undefined || stored.result === this.epoch) return;
        reject(this.deposed());
        transaction.abort();
      };
      transaction.oncomplete = () => resolve();
      transaction.onabort = () => reject(transaction.error ?? new Error('the transaction was aborted'));
      make({ journal: transaction.objectStore('journal'), meta });
    });
  }
}

/** A copy, because storing a view would store the whole of its buffer. */
function put(journal: IDBObjectStore, segment: number, { offset, bytes }: Row): void {
  journal.put(
    { offset, bytes: new Uint8Array(bytes) } satisfies Row,
    [segment, offset + bytes.length, offset] satisfies Key,
  );
}

/** Bytes that the browser cannot compress. */
function noise(size: number): Uint8Array {
  const bytes = new Uint8Array(size);
  for (let at = 0; at < size; at += 65536) crypto.getRandomValues(bytes.subarray(at, at + 65536));
  return bytes;
}
