import { inUseError } from '../storage/in-use';
import { fillFromRows, toRows } from '../storage/rows';
import type { Layout, Segment, Storage } from '../storage/storage';
import type { ObjectStorage } from './state';

/** Well under the 2 MB that a row may have, and small enough that reading one message costs little. */
const ROW_SIZE = 256 << 10;
/** Each wake-up reads the journal, and small segments keep the garbage in it small. */
const LAYOUT: Layout = { segmentSize: 1 << 20, sectorSize: 0, reserve: 64 << 20 };
const OBJECT_SIZE = 10e9;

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

/** A journal in a Durable Object's SQLite database. */
export class DurableObjectStorage implements Storage {
  /** What messages call it. */
  readonly name = "the Durable Object's storage";

  /** Takes the object's `ctx.storage`. */
  constructor(private readonly storage: ObjectStorage) {
    if (typeof storage?.transactionSync !== 'function') throw new TypeError("Expected a Durable Object's ctx.storage");
  }

  /** Takes ownership, and lists the segments. */
  async open({ create }: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }> {
    if (owned.has(this.storage)) throw inUseError(`${this.name} is in use by another broker`);
    if (this.run("SELECT 1 FROM sqlite_master WHERE name = 'leveret_journal'").length === 0) {
      if (!create) throw new Error(`There is no journal in ${this.name}`);
      // One integer key holds the segment and the offset, so a row costs one write and no index.
      this.run('CREATE TABLE leveret_journal (place INTEGER PRIMARY KEY, bytes BLOB NOT NULL)');
    }
    const segments = this.run(
      `SELECT (place >> 32) + ${BIAS} AS id, max((place & 0xffffffff) + length(bytes)) AS size
       FROM leveret_journal GROUP BY 1`,
    );
    owned.add(this.storage);
    return { segments: segments as unknown as Segment[], layout: LAYOUT };
  }

  /** Appends to a segment. */
  write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    return this.change(() => {
      for (const row of toRows(offset, bytes, ROW_SIZE)) {
        const copy = new Uint8Array(row.bytes).buffer;
        this.run(`INSERT INTO leveret_journal VALUES (${place('?2')}, ?3)`, segment, row.offset, copy);
      }
    });
  }

  /** Fills `into` from a segment. */
  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    const query = `SELECT place & 0xffffffff AS start, bytes FROM leveret_journal
                   WHERE place >= ${rowAt('?2')} AND place < ${place('?3')}`;
    const rows = this.run(query, segment, offset, offset + into.length);
    fillFromRows(
      into,
      offset,
      rows.map((row) => ({ offset: row.start as number, bytes: new Uint8Array(row.bytes as ArrayBuffer) })),
    );
  }

  /** Cuts a segment to this size. */
  truncate(segment: number, size: number): Promise<void> {
    return this.change(() => {
      this.run(`DELETE FROM leveret_journal WHERE place BETWEEN ${place('?2')} AND ${place(LAST)}`, segment, size);
      const cut = `substr(bytes, 1, ${place('?2')} - place)`;
      this.run(`UPDATE leveret_journal SET bytes = ${cut} WHERE place = ${rowAt('?2')}`, segment, size);
    });
  }

  /** Deletes a segment. */
  remove(segment: number): Promise<void> {
    return this.truncate(segment, 0);
  }

  /** The bytes left of an object's 10 GB. */
  free(): number {
    return OBJECT_SIZE - this.storage.sql.databaseSize;
  }

  /** Gives up ownership. */
  async close(): Promise<void> {
    owned.delete(this.storage);
  }

  private run(query: string, ...values: unknown[]): Record<string, unknown>[] {
    return [...this.storage.sql.exec(query, ...values)];
  }

  /** The platform holds back responses until a write is durable, but not a confirm inside the object. */
  private async change(make: () => void): Promise<void> {
    this.storage.transactionSync(make);
    await this.storage.sync();
  }
}
