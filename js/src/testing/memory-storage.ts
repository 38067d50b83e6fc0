import { inUseError } from '../storage/in-use';
import { fillFromRows, type Row } from '../storage/rows';
import type { Layout, Segment, Storage } from '../storage/storage';

const LAYOUT: Layout = { segmentSize: 4 << 20, sectorSize: 0, reserve: 0 };

const sizeOf = (rows: Row[]): number => (rows.at(-1)?.offset ?? 0) + (rows.at(-1)?.bytes.length ?? 0);

/** How many of the rows start before this offset. */
function countBefore(rows: Row[], offset: number): number {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (rows[middle].offset < offset) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A storage that lasts as long as this object. Brokers can open it one after another. */
export class MemoryStorage implements Storage {
  /** What messages call it. */
  readonly name = 'a MemoryStorage';
  /** Each segment's writes, which never change. Missing until the store is created. */
  private stored: Map<number, Row[]> | undefined;
  private isOwned = false;

  /** Another storage with what this one holds now, as a crash would leave it. */
  copy(): MemoryStorage {
    const copy = new MemoryStorage();
    copy.stored = this.stored && new Map([...this.stored].map(([id, rows]) => [id, [...rows]]));
    return copy;
  }

  /** Takes ownership, and lists the segments. Rejects while another broker has it. */
  async open({ create }: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }> {
    if (this.isOwned) throw inUseError('This MemoryStorage is in use by another broker');
    if (!this.stored && !create) throw new Error('No broker has used this MemoryStorage yet');
    this.stored ??= new Map();
    this.isOwned = true;
    return { segments: [...this.stored].map(([id, rows]) => ({ id, size: sizeOf(rows) })), layout: LAYOUT };
  }

  /** Appends a copy of the bytes. */
  async write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    if (offset === 0) this.stored?.set(segment, []);
    this.rows(segment).push({ offset, bytes: new Uint8Array(bytes) });
  }

  /** Fills `into` from what has been written. */
  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    const rows = this.rows(segment);
    const first = Math.max(countBefore(rows, offset) - 1, 0);
    fillFromRows(into, offset, rows.slice(first, countBefore(rows, offset + into.length)));
  }

  /** Cuts a segment to this size. */
  async truncate(segment: number, size: number): Promise<void> {
    const kept = this.rows(segment)
      .filter(({ offset }) => offset < size)
      .map(({ offset, bytes }) => ({ offset, bytes: bytes.subarray(0, size - offset) }));
    this.stored?.set(segment, kept);
  }

  /** Deletes a segment. */
  async remove(segment: number): Promise<void> {
    this.stored?.delete(segment);
  }

  /** Gives up ownership, and keeps the contents for the next broker. */
  async close(): Promise<void> {
    this.isOwned = false;
  }

  private rows(segment: number): Row[] {
    const rows = this.stored?.get(segment);
    if (!rows) throw new Error(`Segment ${segment} is missing`);
    return rows;
  }
}
