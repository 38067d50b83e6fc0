import { fillFromRows, type Row, toRows } from '../storage/rows';
import type { Layout, Segment, Storage } from '../storage/storage';
import { ownerLock, takeLock } from './locks';

/**
 * Chromium gives a large value a file of its own, whose room is free as soon as it is deleted. Deleting a small value
 * makes the database larger, until some later compaction. So rows of this size are made to be files, and a finished
 * segment with more than this in smaller rows is merged. A Blob would not do: once read, its file stays until a GC.
 */
const LARGE_ROW = 128 << 10;
/** Keeps a large row that compresses well above the size from which it gets a file. */
const PADDING = 64 << 10;
/** A read loads whole rows. */
const LARGEST_ROW = 1 << 20;
/** Roughly what the database adds to a row. */
const ROW_OVERHEAD = 128;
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

const piecesFrom = (first: number): IDBKeyRange => IDBKeyRange.bound(['ballast', first], ['ballast', Infinity]);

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
  private pieces = 0;
  private nextBallastTry = 0;
  /** The segment that was last written, and how much of it is in small rows. */
  private tail = { segment: 0, small: 0 };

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
      const keys = await this.keys();
      for (const [segment, end, start] of keys) this.countRow(segment, end - start);
      const sizes = new Map(keys.map(([segment, end]) => [segment, end]));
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
    if (segment !== this.tail.segment && this.tail.small > LARGE_ROW) await this.merge(this.tail.segment);
    await this.changeUsingBallast(({ journal }) => put(journal, segment, offset, bytes));
    this.countRow(segment, bytes.length);
    if (this.spare !== undefined) this.spare -= bytes.length;
    else await this.growBallast(Math.min(1 + Math.round((2.5 * bytes.length) / PIECE), MOST_PIECES));
  }

  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    if (into.length === 0) return;
    const end = offset + into.length;
    const journal = this.database.transaction('journal').objectStore('journal');
    const [inside, last] = await Promise.all([
      result<Row[]>(journal.getAll(IDBKeyRange.bound([segment, offset, Infinity], [segment, end - 1, Infinity]))),
      result<Row[]>(journal.getAll(IDBKeyRange.bound([segment, end], [segment + 1]), 1)),
    ]);
    fillFromRows(into, offset, [...inside, ...last]);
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
    await this.change(({ journal }) => journal.delete(rowsOf(segment)));
    if (this.spare !== undefined) this.spare += LAYOUT.segmentSize;
  }

  async free(): Promise<number> {
    if (this.spare !== undefined && performance.now() >= this.nextBallastTry) await this.restoreBallast();
    if (this.spare === undefined) return Number.MAX_SAFE_INTEGER;
    // Little enough that publishers are refused.
    return Math.min(Math.max(this.spare, 0), LAYOUT.reserve / 4);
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

  private countRow(segment: number, length: number): void {
    if (segment !== this.tail.segment) this.tail = { segment, small: 0 };
    if (length < LARGE_ROW) this.tail.small += length + ROW_OVERHEAD;
  }

  /** Replaces a segment's rows with as few as can be, if there is room for that. */
  private async merge(segment: number): Promise<void> {
    if (this.spare !== undefined) return;
    await this.changeIfRoom(({ journal }) => {
      journal.getAll(rowsOf(segment)).onsuccess = function () {
        const rows: Row[] = this.result;
        const whole = new Uint8Array(rows.reduce((size, { bytes }) => size + bytes.length, 0));
        fillFromRows(whole, 0, rows);
        journal.delete(rowsOf(segment));
        put(journal, segment, 0, whole);
      };
    });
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
    const fits = await this.changeIfRoom(({ meta }) => {
      const piece = noise(PIECE);
      for (let index = this.pieces; index < pieces; index++) meta.put(piece, ['ballast', index]);
    });
    if (fits) this.pieces = pieces;
    return fits;
  }

  private async restoreBallast(): Promise<void> {
    this.nextBallastTry = Infinity;
    if (!(await this.growBallast(LEAST_PIECES + MARGIN_PIECES))) return;
    await this.change(({ meta }) => meta.delete(piecesFrom(LEAST_PIECES)));
    // A write may have needed the room meanwhile.
    if (this.pieces === 0) return;
    this.pieces = LEAST_PIECES;
    this.spare = undefined;
  }

  private async dropBallast(): Promise<void> {
    await this.change(({ meta }) => meta.delete(piecesFrom(0)));
    this.spare ??= Math.max(this.pieces, LEAST_PIECES) * PIECE;
    this.pieces = 0;
    this.nextBallastTry = performance.now() + BALLAST_RETRY;
  }

  /** For a change that the journal can do without. Resolves to whether it was made. */
  private async changeIfRoom(make: (stores: Stores) => void): Promise<boolean> {
    try {
      await this.change(make);
      return true;
    } catch (error) {
      if (!isQuota(error)) throw error;
      await this.dropBallast();
      return false;
    }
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

let padding: Uint8Array | undefined;

function put(journal: IDBObjectStore, segment: number, start: number, written: Uint8Array): void {
  padding ??= noise(PADDING);
  for (const { offset, bytes } of toRows(start, written, LARGEST_ROW)) {
    // A copy, because storing a view would store the whole of its buffer.
    const row: Row = { offset, bytes: new Uint8Array(bytes) };
    const key: Key = [segment, offset + bytes.length, offset];
    journal.put(bytes.length < LARGE_ROW ? row : { ...row, padding }, key);
  }
}

/** Bytes that the browser cannot compress. */
function noise(size: number): Uint8Array {
  const bytes = new Uint8Array(size);
  for (let at = 0; at < size; at += 65536) crypto.getRandomValues(bytes.subarray(at, at + 65536));
  return bytes;
}
