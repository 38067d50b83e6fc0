import type { Flaw } from '../host/recovery';
import { inUseError } from '../storage/in-use';
import { fillFromRows, type Row, toRows } from '../storage/rows';
import type { Layout, Segment, Storage } from '../storage/storage';
import { ownerLock, takeLock } from './locks';
import { askToPersist, type CreationEvent, leaveMarker, warnIfLost } from './store-loss';

/**
 * Chromium gives a large value a file of its own, whose room is free as soon as it is deleted, while a small one waits for
 * a compaction. A Blob would not do: once it has been read, its file stays until a garbage collection.
 */
const ROW_SIZE = 1 << 20;
/** Small segments keep a batch of small messages well within the ballast. */
const LAYOUT: Layout = { segmentSize: 512 << 10, sectorSize: 0, reserve: 8 << 20 };
/**
 * Browsers do not tell a page its real quota. So some of it is kept filled with ballast, which is given up when the quota
 * is reached: it takes the two writes that are under way, and the acks that make room. It comes in pieces of this size.
 */
const PIECE = 1 << 20;
const LEAST_PIECES = 2;
const MOST_PIECES = 64;
/** The ballast goes back only if this many more fit, so that publishers are not let in to meet the quota again at once. */
const MARGIN_PIECES = 2;
/** Milliseconds between tries to put the ballast back. */
const BALLAST_RETRY = 1000;
/** Listing this many keys takes about as long as one seek, and covers many segments if their batches were large. */
const KEYS_AT_ONCE = 64;
/** What is read in place of a lost row. Zeros would pass for the unused end of a segment. */
const FILLER = 0xff;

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

const rowsOf = (segment: number): IDBKeyRange => IDBKeyRange.bound([segment], [segment + 1]);

async function sizeOf(journal: IDBObjectStore, segment: number): Promise<number> {
  const last = await result(journal.openKeyCursor(rowsOf(segment), 'prev'));
  return last ? (last.key as Key)[1] : 0;
}

const piecesFrom = (first: number): IDBKeyRange => IDBKeyRange.bound(['ballast', first], ['ballast', Infinity]);

const isQuota = (error: unknown): boolean => (error as Error | null)?.name === 'QuotaExceededError';

/** A value's file is gone for good. Chromium 130 and 131 use the second name. */
const isLost = (error: unknown): boolean => /^(NotReadable|NotFound)Error$/.test((error as Error | null)?.name ?? '');

/** A journal in IndexedDB. Its owner holds a Web Lock, and each change checks that no later owner has raised the epoch. */
export class IndexedDbStorage implements Storage {
  readonly name: string;
  private database!: IDBDatabase;
  private unlock = async (): Promise<void> => {};
  private onLost = (_error: Error): void => {};
  /** It is open for a check or a salvage, and not for a broker. */
  private isChecking = false;
  private epoch: number | undefined;
  /** Bytes still free out of those that deleting the ballast released. Missing while the ballast is in place. */
  private ballastRoom: number | undefined;
  private pieces = 0;
  private nextBallastTry = 0;

  constructor(private readonly store: string) {
    this.name = `indexeddb:${store}`;
  }

  async open({ create }: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }> {
    const unlock = await takeLock(ownerLock(this.store), () => this.onLost(this.deposed()));
    if (!unlock) {
      const text = `${this.name} is in use by another tab or worker. Use connect('${this.name}'), which shares its broker.`;
      throw inUseError(text);
    }
    this.unlock = unlock;
    this.isChecking = !create;
    try {
      this.database = await this.openDatabase(create);
      this.database.onclose = () => this.onLost(new Error('the browser has closed the database'));
      this.database.onversionchange = () => this.onLost(new Error('the database is being deleted'));
      if (create) {
        await leaveMarker(this.database.name);
        await this.claim();
        // The browser may ask the user, so nothing waits for it.
        askToPersist(this.name, this.epoch === 1);
      }
      const segments = await this.segments();
      // A flaw at the end of the last segment is taken for a write that a crash tore. So if a row there is lost, an
      // empty segment is listed after it, which makes a check report the loss as damage. Its number is even, since an
      // odd one would make it a marker.
      const last = segments.at(-1)?.id;
      if (this.isChecking && last !== undefined && !(await this.isReadable(last))) {
        segments.push({ id: last + 2 - (last % 2), size: 0 });
      }
      return { segments, layout: LAYOUT };
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  watch(onLost: (error: Error) => void): void {
    this.onLost = onLost;
  }

  async write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    await this.changeUsingBallast(({ journal }) => put(journal, segment, offset, bytes));
    if (this.ballastRoom !== undefined) this.ballastRoom -= bytes.length;
    else await this.growBallast(Math.min(1 + Math.round((2.5 * bytes.length) / PIECE), MOST_PIECES));
  }

  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    if (into.length === 0) return;
    try {
      fillFromRows(into, offset, await this.overlapping<Row>('getAll', segment, offset, offset + into.length));
    } catch {
      // One unreadable row fails the whole request, and does not say which it is.
      const keys = await this.overlapping<Key>('getAllKeys', segment, offset, offset + into.length);
      const rows = await Promise.all(keys.map((key) => this.readRow(key)));
      fillFromRows(into, offset, rows);
      // A check or a salvage reads on past a lost row. A broker must be told, or its backups would have holes.
      const loss = rows.find((row) => row.loss)?.loss;
      if (loss) throw loss;
    }
  }

  truncate(segment: number, size: number): Promise<void> {
    return this.changeUsingBallast(({ journal }) => {
      const range = IDBKeyRange.bound([segment, size + 1], [segment + 1]);
      journal.get(range).onsuccess = function () {
        const first: Row | undefined = this.result;
        journal.delete(range);
        if (first && first.offset < size)
          put(journal, segment, first.offset, first.bytes.subarray(0, size - first.offset));
      };
    });
  }

  async remove(segment: number): Promise<void> {
    const size = await sizeOf(this.journal(), segment);
    await this.change(({ journal }) => journal.delete(rowsOf(segment)));
    if (this.ballastRoom !== undefined) this.ballastRoom += size;
  }

  async free(): Promise<number> {
    if (this.ballastRoom !== undefined && performance.now() >= this.nextBallastTry) await this.restoreBallast();
    if (this.ballastRoom === undefined) return Number.MAX_SAFE_INTEGER;
    // Little enough that publishers are refused.
    return Math.min(Math.max(this.ballastRoom, 0), LAYOUT.reserve / 4);
  }

  async close(): Promise<void> {
    this.database?.close();
    await this.unlock();
  }

  private deposed(): Error {
    return new Error('another tab has taken it over');
  }

  private async openDatabase(create: boolean): Promise<IDBDatabase> {
    const name = `leveret:${this.store}`;
    const request = indexedDB.open(name, 1);
    let creation: CreationEvent | undefined;
    request.onupgradeneeded = (event) => {
      creation = event;
      if (!create) return request.transaction?.abort();
      for (const store of ['journal', 'meta']) request.result.createObjectStore(store);
    };
    try {
      return await result(request);
    } catch (error) {
      throw creation && !create ? new Error(`There is no journal in ${this.name}`) : error;
    } finally {
      if (creation) await warnIfLost(this.name, name, creation);
    }
  }

  /** In a new transaction, for reading. */
  private journal(): IDBObjectStore {
    return this.database.transaction('journal').objectStore('journal');
  }

  /** Oldest first. Each step lists a few keys, and then seeks past the rest of the segment that it has reached. */
  private async segments(): Promise<Segment[]> {
    const journal = this.journal();
    const sizes = new Map<number, number>();
    for (let next = 0; ; ) {
      const keys = (await result(journal.getAllKeys(IDBKeyRange.lowerBound([next]), KEYS_AT_ONCE))) as Key[];
      for (const [segment, end] of keys) sizes.set(segment, end);
      if (keys.length < KEYS_AT_ONCE) return [...sizes].map(([id, size]) => ({ id, size }));
      const [reached] = keys[keys.length - 1];
      sizes.set(reached, await sizeOf(journal, reached));
      next = reached + 1;
    }
  }

  private isReadable(segment: number): Promise<boolean> {
    return result(this.journal().getAll(rowsOf(segment))).then(
      () => true,
      () => false,
    );
  }

  /** The rows that hold a range of a segment, or their keys. */
  private async overlapping<Found>(
    get: 'getAll' | 'getAllKeys',
    segment: number,
    start: number,
    end: number,
  ): Promise<Found[]> {
    const journal = this.journal();
    const find = (range: IDBKeyRange, count?: number) => result(journal[get](range, count) as IDBRequest<Found[]>);
    const [inside, last] = await Promise.all([
      find(IDBKeyRange.bound([segment, start, Infinity], [segment, end - 1, Infinity])),
      find(IDBKeyRange.bound([segment, end], [segment + 1]), 1),
    ]);
    return [...inside, ...last];
  }

  /** A row that is lost comes as filler, and for a broker with the error that says so. */
  private async readRow(key: Key): Promise<Row & { loss?: Error }> {
    const [segment, end, offset] = key;
    const request: IDBRequest<Row> = this.journal().get(key);
    try {
      return { offset, bytes: (await result(request)).bytes };
    } catch (cause) {
      const bytes = new Uint8Array(end - offset).fill(FILLER);
      if (this.isChecking) return { offset, bytes };
      if (!isLost(cause)) throw cause;
      const flaw: Flaw = {
        segment,
        offset,
        length: end - offset,
        problem: 'the browser has lost the file that held it',
      };
      const text =
        `${this.name} is damaged at segment ${segment}, offset ${offset}: ${flaw.problem}. ` +
        'Broker.check lists the damage, and Broker.salvage copies what is whole to a new store.';
      const loss = Object.assign(new Error(text, { cause }), { code: 'LEVERET_DAMAGED', damage: [flaw] });
      return { offset, bytes, loss };
    }
  }

  /** Raises the epoch. From here on, an earlier owner that still runs can change nothing. */
  private async claim(): Promise<void> {
    let epoch = 0;
    let pieces = 0;
    this.epoch = undefined;
    await this.changeUsingBallast(({ meta }) => {
      meta.get('epoch').onsuccess = function () {
        epoch = (this.result ?? 0) + 1;
        meta.put(epoch, 'epoch');
      };
      meta.count(piecesFrom(0)).onsuccess = function () {
        pieces = this.result;
      };
    });
    this.epoch = epoch;
    this.pieces = pieces;
    if (pieces === 0) await (epoch === 1 ? this.growBallast(LEAST_PIECES) : this.restoreBallast());
  }

  /** Resolves to whether it fitted. If not, there is no ballast any more. */
  private async growBallast(pieces: number): Promise<boolean> {
    if (pieces <= this.pieces) return true;
    try {
      await this.change(({ meta }) => {
        const piece = noise(PIECE);
        for (let index = this.pieces; index < pieces; index++) meta.put(piece, ['ballast', index]);
      });
      this.pieces = pieces;
      return true;
    } catch (error) {
      if (!isQuota(error)) throw error;
      await this.dropBallast();
      return false;
    }
  }

  private async restoreBallast(): Promise<void> {
    this.nextBallastTry = Infinity;
    if (!(await this.growBallast(LEAST_PIECES + MARGIN_PIECES))) return;
    await this.change(({ meta }) => meta.delete(piecesFrom(LEAST_PIECES)));
    // A write may have needed the room meanwhile.
    if (this.pieces === 0) return;
    this.pieces = LEAST_PIECES;
    this.ballastRoom = undefined;
  }

  private async dropBallast(): Promise<void> {
    await this.change(({ meta }) => meta.delete(piecesFrom(0)));
    this.ballastRoom ??= Math.max(this.pieces, LEAST_PIECES) * PIECE;
    this.pieces = 0;
    this.nextBallastTry = performance.now() + BALLAST_RETRY;
  }

  private async changeUsingBallast(make: (stores: Stores) => void): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.change(make);
      } catch (error) {
        if (!isQuota(error) || tries > 20) throw error;
      }
      await this.dropBallast();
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

function put(journal: IDBObjectStore, segment: number, start: number, written: Uint8Array): void {
  for (const { offset, bytes } of toRows(start, written, ROW_SIZE)) {
    // A copy, because storing a view would store the whole of its buffer.
    const row: Row = { offset, bytes: new Uint8Array(bytes) };
    const key: Key = [segment, offset + bytes.length, offset];
    journal.put(row, key);
  }
}

/** Bytes that the browser cannot compress. */
function noise(size: number): Uint8Array {
  const bytes = new Uint8Array(size);
  for (let at = 0; at < size; at += 65536) crypto.getRandomValues(bytes.subarray(at, at + 65536));
  return bytes;
}
