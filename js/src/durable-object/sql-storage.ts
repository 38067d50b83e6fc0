import { fillFromRows, toRows } from '../storage/rows';
import type { Layout, Segment, Storage } from '../storage/storage';
import type { ObjectStorage } from './state';

/** Well under the 2 MB that a row may have, and small enough that reading one message costs little. */
const ROW_SIZE = 256 << 10;
/** Each wake-up reads the journal, and small segments keep the garbage in it small. */
const LAYOUT: Layout = { segmentSize: 1 << 20, sectorSize: 0, reserve: 64 << 20 };
const OBJECT_SIZE = 10e9;

/** A journal in a Durable Object's SQLite database. The platform runs one instance of an object, so it needs no lock. */
export class DurableObjectStorage implements Storage {
  readonly name = "the Durable Object's storage";
  private isOpen = false;

  constructor(private readonly storage: ObjectStorage) {}

  async open(): Promise<{ segments: Segment[]; layout: Layout }> {
    if (this.isOpen)
      throw Object.assign(new Error(`${this.name} is in use by another broker`), { code: 'LEVERET_IN_USE' });
    // One integer key holds the segment and the offset, so a row costs one write and no index.
    this.run('CREATE TABLE IF NOT EXISTS leveret_journal (place INTEGER PRIMARY KEY, bytes BLOB NOT NULL)');
    const query =
      'SELECT place >> 32 AS id, max((place & 0xffffffff) + length(bytes)) AS size FROM leveret_journal GROUP BY 1';
    this.isOpen = true;
    return { segments: this.run(query) as unknown as Segment[], layout: LAYOUT };
  }

  write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    return this.change(() => {
      for (const row of toRows(offset, bytes, ROW_SIZE)) {
        this.run(
          `INSERT INTO leveret_journal VALUES (${PLACE}, ?)`,
          segment,
          row.offset,
          new Uint8Array(row.bytes).buffer,
        );
      }
    });
  }

  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    const first = `(SELECT max(place) FROM leveret_journal WHERE place BETWEEN ${PLACE} AND ${PLACE})`;
    const query = `SELECT place & 0xffffffff AS start, bytes FROM leveret_journal WHERE place >= ${first} AND place < ${PLACE}`;
    const rows = this.run(query, segment, 0, segment, offset, segment, offset + into.length);
    fillFromRows(
      into,
      offset,
      rows.map((row) => ({ offset: row.start as number, bytes: new Uint8Array(row.bytes as ArrayBuffer) })),
    );
  }

  truncate(segment: number, size: number): Promise<void> {
    return this.change(() => {
      this.run(
        `DELETE FROM leveret_journal WHERE place >= ${PLACE} AND place < ${PLACE}`,
        segment,
        size,
        segment + 1,
        0,
      );
      const cut = `substr(bytes, 1, ${PLACE} - place)`;
      const straddles = `place >= ${PLACE} AND place < ${PLACE} AND place + length(bytes) > ${PLACE}`;
      this.run(
        `UPDATE leveret_journal SET bytes = ${cut} WHERE ${straddles}`,
        segment,
        size,
        segment,
        0,
        segment,
        size,
        segment,
        size,
      );
    });
  }

  remove(segment: number): Promise<void> {
    return this.change(() =>
      this.run(`DELETE FROM leveret_journal WHERE place >= ${PLACE} AND place < ${PLACE}`, segment, 0, segment + 1, 0),
    );
  }

  free(): number {
    return OBJECT_SIZE - this.storage.sql.databaseSize;
  }

  async close(): Promise<void> {
    this.isOpen = false;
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

/** From a segment and an offset. It is worked out in SQL, since JavaScript's numbers are too narrow. */
const PLACE = '((CAST(? AS INTEGER) << 32) + CAST(? AS INTEGER))';
