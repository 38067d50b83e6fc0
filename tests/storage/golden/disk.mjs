/** A user's own `Storage`, which keeps its segments in a map. */
export class Disk {
  name = 'a disk in memory';

  /** `segments` is a list of `[id, bytes]`. No buffer is ever changed, so disks can share them. */
  constructor(segments, { sectorSize, segmentSize = 8 << 10, reserve = 128 << 10 }) {
    this.segments = new Map(segments);
    this.layout = { segmentSize, sectorSize, reserve };
  }

  /** A disk that works, with what this one holds now. */
  copy() {
    return new Disk(this.segments, this.layout);
  }

  async open() {
    return { segments: [...this.segments].map(([id, { length }]) => ({ id, size: length })), layout: this.layout };
  }

  async read(id, offset, into) {
    const bytes = this.segments.get(id)?.subarray(offset, offset + into.length);
    if (bytes?.length !== into.length) throw new Error(`Segment ${id} lacks ${into.length} bytes at ${offset}`);
    into.set(bytes);
  }

  async write(id, offset, bytes) {
    this.put(id, offset, bytes);
  }

  async truncate(id, size) {
    this.segments.set(id, this.segments.get(id).subarray(0, size));
  }

  async remove(id) {
    this.segments.delete(id);
  }

  async close() {}

  free() {
    return 1 << 30;
  }

  /** Writes as a file does: a gap reads as zeros, and bytes past the write stay. */
  put(id, offset, bytes) {
    const before = this.segments.get(id) ?? Buffer.of();
    const after = Buffer.concat([before], Math.max(before.length, offset + bytes.length));
    after.set(bytes, offset);
    this.segments.set(id, after);
  }
}
