// For storages that keep a segment as rows of bytes.

export interface Row {
  offset: number;
  bytes: Uint8Array;
}

/** Cuts a write into rows of at most `size` bytes. They are views of `bytes`. */
export function toRows(offset: number, bytes: Uint8Array, size: number): Row[] {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) => ({
    offset: offset + index * size,
    bytes: bytes.subarray(index * size, (index + 1) * size),
  }));
}

/** Fills `into` with what the rows hold from `offset` on. Rows outside that range are ignored. */
export function fillFromRows(into: Uint8Array, offset: number, rows: Iterable<Row>): void {
  let filled = 0;
  for (const row of rows) {
    const start = row.offset - offset;
    const part = row.bytes.subarray(Math.max(-start, 0), Math.max(into.length - start, 0));
    if (part.length > 0) into.set(part, Math.max(start, 0));
    filled += part.length;
  }
  if (filled !== into.length) throw new Error(`${into.length - filled} bytes are missing after offset ${offset}`);
}
