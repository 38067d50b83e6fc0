import { refuseUnknownOptions } from '../common/options';
import { toError } from '../common/thrown';
import { inUseError } from '../storage/in-use';
import { fillFromRows, toRows } from '../storage/rows';
import type { Layout, Segment, Storage } from '../storage/storage';
import { checkMaxSize, defaultMaxSize, SizeLimit } from './size-limit';
import type { ObjectStorage } from './state';

/** Well under the 2 MB that a row may have, and small enough that reading one message costs little. */
const ROW_SIZE = 256 << 10;
/**
 * Near the largest that a row may be, which is slower to read from but wastes the least. SQLite keeps 483 of these bytes
 * beside the row's key, and the rest fills its overflow pages exactly.
 */
const PACKED_ROW_SIZE = 483 + 464 * 4092;
/**
 * A full database must take the ends of some pages, the acks and a checkpoint before any segment can go. So this much is
 * kept filled until then. A journal that has never outgrown its first segment needs too little to be worth it.
 */
const BALLAST = 256 << 10;
const FIRST_SEGMENT = 2;

/** Segment ids take all of 32 bits, and SQLite's integers are signed. */
const BIAS = 2 ** 31;
const LAST = '0xffffffff';
/** The key of an offset in segment `?1`. It is worked out in SQL, since JavaScript's numbers are too narrow. */
const place = (offset: string) => `(((CAST(?1 AS INTEGER) - ${BIAS}) << 32) + CAST(${offset} AS INTEGER))`;
/** The key of the segment's last row that starts at or before an offset. */
const rowAt = (offset: string) =>
  `(SELECT max(place) FROM leveret_journal WHERE place BETWEEN ${place('0')} AND ${place(offset)})`;

/** The platform runs one instance of an object, so a second owner can only be in this isolate. */
const owned = new WeakSet<ObjectStorage>();
/** The size at which a database turned out to be full, if that was below its `maxSize`. */
const foundFullAt = new WeakMap<ObjectStorage, number>();

const isFull = (thrown: unknown): boolean => /database or disk is full/.test(toError(thrown).message);

/** The options of a `DurableObjectStorage`. */
export interface DurableObjectStorageOptions {
  /**
   * The bytes that the object's whole database may take. Publishers are blocked before that. By default 1 GB, which is
   * the limit on the Free plan. A paid plan allows `10e9`.
   */
  maxSize?: number;
}

/** A journal in a Durable Object's SQLite database. */
export class DurableObjectStorage implements Storage {
  /** What messages call it. */
  readonly name = "the Durable Object's storage";
  private readonly maxSize: number | undefined;
  private limit!: SizeLimit;
  /** The segments that packing has yet to try. */
  private unpacked: Segment[] | undefined;

  /** Takes the object's `ctx.storage`. */
  constructor(
    private readonly storage: ObjectStorage,
    options: DurableObjectStorageOptions = {},
  ) {
    if (typeof storage?.transactionSync !== 'function') throw new TypeError("Expected a Durable Object's ctx.storage");
    refuseUnknownOptions(options, ['maxSize']);
    checkMaxSize(options.maxSize);
    this.maxSize = options.maxSize;
  }

  /** Takes ownership, and lists the segments. */
  async open({ create }: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }> {
    if (owned.has(this.storage)) throw inUseError(`${this.name} is in use by another broker`);
    if (!this.hasTable('leveret_journal')) {
      if (!create) throw new Error(`There is no journal in ${this.name}`);
      // One integer key holds the segment and the offset, so a row costs one write and no index.
      this.run('CREATE TABLE leveret_journal (place INTEGER PRIMARY KEY, bytes BLOB NOT NULL)');
    }
    const segments = this.segments();
    this.limit = new SizeLimit(foundFullAt.get(this.storage) ?? this.maxSize ?? defaultMaxSize(this.size));
    owned.add(this.storage);
    return { segments, layout: this.limit.layout };
  }

  /** Appends to a segment. */
  async write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    while (!this.fits(() => this.insert(segment, offset, bytes, ROW_SIZE))) this.makeRoom();
    // The platform holds back responses until a write is durable, but not a confirm inside the object.
    await this.storage.sync();
    if (offset === 0 && segment > FIRST_SEGMENT && !this.limit.refusesMessages(this.size)) this.addBallast();
  }

  /** Fills `into` from a segment. */
  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    this.select(segment, offset, into);
  }

  /** Cuts a segment to this size. */
  async truncate(segment: number, size: number): Promise<void> {
    this.storage.transactionSync(() => this.cut(segment, size));
    await this.storage.sync();
  }

  /** Deletes a segment. */
  remove(segment: number): Promise<void> {
    return this.truncate(segment, 0);
  }

  /** The bytes left of `maxSize`. */
  free(): number {
    return this.limit.free(this.size);
  }

  /** Gives up ownership. */
  async close(): Promise<void> {
    owned.delete(this.storage);
  }

  private get size(): number {
    return this.storage.sql.databaseSize;
  }

  /**
   * A full database can be drained only if acks can still be written, and no row may go before they are. The room comes
   * from the ballast, and then from the unused ends of SQLite's pages: each call rewrites one segment in fewer rows.
   */
  private makeRoom(): void {
    const problem = `the object's database is full at ${this.size} bytes (SQLITE_FULL)`;
    // There is little of that room, so it must not go to new messages. The next opening refuses them.
    if (!this.limit.refusesMessages(this.size)) {
      foundFullAt.set(this.storage, this.size);
      throw new Error(`${problem}. Set the option 'maxSize' below that, so that publishers are blocked in time.`);
    }
    if (this.hasTable('leveret_ballast') && this.run('DELETE FROM leveret_ballast RETURNING 1').length > 0) return;
    this.unpacked ??= this.segments();
    const id = this.unpacked.pop()?.id;
    if (id === undefined) throw new Error(`${problem}. Delete other data from it, or move to a larger plan.`);
    this.fits(() => this.pack(id));
  }

  private addBallast(): void {
    this.fits(() => {
      this.run('CREATE TABLE IF NOT EXISTS leveret_ballast (bytes BLOB NOT NULL)');
      this.run(
        `INSERT INTO leveret_ballast SELECT zeroblob(${BALLAST}) WHERE NOT EXISTS (SELECT 1 FROM leveret_ballast)`,
      );
    });
  }

  private hasTable(name: string): boolean {
    return this.run('SELECT 1 FROM sqlite_master WHERE name = ?1', name).length > 0;
  }

  private pack(segment: number): void {
    const query = `SELECT total(length(bytes)) AS size FROM leveret_journal
                   WHERE place BETWEEN ${place('0')} AND ${place(LAST)}`;
    const bytes = new Uint8Array(this.run(query, segment)[0].size as number);
    this.select(segment, 0, bytes);
    this.cut(segment, 0);
    this.insert(segment, 0, bytes, PACKED_ROW_SIZE);
  }

  /** Makes a change whole, or not at all if the database is full. */
  private fits(change: () => void): boolean {
    try {
      this.storage.transactionSync(change);
      return true;
    } catch (thrown) {
      if (isFull(thrown)) return false;
      throw thrown;
    }
  }

  /** Oldest first. It steps from one segment's last row to that of the one before, and reads no other row. */
  private segments(): Segment[] {
    const query = `WITH RECURSIVE ends(last) AS (
                     SELECT max(place) FROM leveret_journal
                     UNION ALL
                     SELECT (SELECT max(place) FROM leveret_journal WHERE place < (last >> 32) << 32)
                     FROM ends WHERE last IS NOT NULL)
                   SELECT (place >> 32) + ${BIAS} AS id, (place & 0xffffffff) + length(bytes) AS size
                   FROM ends CROSS JOIN leveret_journal ON place = last ORDER BY id`;
    return this.run(query) as unknown as Segment[];
  }

  private insert(segment: number, offset: number, bytes: Uint8Array, rowSize: number): void {
    for (const row of toRows(offset, bytes, rowSize)) {
      const copy = new Uint8Array(row.bytes).buffer;
      // With VALUES, a full database would roll back the platform's whole transaction, and that resets the object.
      // With SELECT, SQLite undoes only this statement, so the error can be handled.
      this.run(`INSERT INTO leveret_journal SELECT ${place('?2')}, ?3`, segment, row.offset, copy);
    }
  }

  private select(segment: number, offset: number, into: Uint8Array): void {
    const query = `SELECT place & 0xffffffff AS start, bytes FROM leveret_journal
                   WHERE place >= ${rowAt('?2')} AND place < ${place('?3')}`;
    const rows = this.run(query, segment, offset, offset + into.length);
    fillFromRows(
      into,
      offset,
      rows.map((row) => ({ offset: row.start as number, bytes: new Uint8Array(row.bytes as ArrayBuffer) })),
    );
  }

  private cut(segment: number, size: number): void {
    this.run(`DELETE FROM leveret_journal WHERE place BETWEEN ${place('?2')} AND ${place(LAST)}`, segment, size);
    const kept = `substr(bytes, 1, ${place('?2')} - place)`;
    this.run(`UPDATE leveret_journal SET bytes = ${kept} WHERE place = ${rowAt('?2')}`, segment, size);
  }

  private run(query: string, ...values: unknown[]): Record<string, unknown>[] {
    return [...this.storage.sql.exec(query, ...values)];
  }
}
