import { Buffer } from 'node:buffer';

export const FRAME_END = 0xce;
export const FRAME_OVERHEAD = 8;

/** Past this length, the call into the runtime is cheaper than a loop. */
const LOOP_LIMIT = 48;

/**
 * Writes frames in place. Nothing counts until it is committed, so an argument that cannot be encoded leaves no
 * half-written frame behind.
 */
export class Writer {
  bytes: Buffer;
  view: DataView;
  /** The end of the committed bytes. Positions that must survive `reserve` are kept relative to it. */
  committed = 0;
  at = 0;
  private capacity: number;

  constructor(size: number) {
    this.bytes = Buffer.allocUnsafeSlow(size);
    this.capacity = size;
    this.view = viewOf(this.bytes);
  }

  /** How much has been written since the last commit. */
  get position(): number {
    return this.at - this.committed;
  }

  reserve(length: number): void {
    if (this.at + length > this.capacity) this.grow(length);
  }

  private grow(length: number): void {
    const draft = this.bytes.subarray(this.committed, this.at);
    this.bytes = this.replaceBuffer(draft.length + length);
    this.view = viewOf(this.bytes);
    this.capacity = this.bytes.length;
    this.bytes.set(draft);
    this.committed = 0;
    this.at = draft.length;
  }

  /** Gives a buffer of at least this size. A subclass that commits must keep the committed bytes of the old one. */
  protected replaceBuffer(size: number): Buffer {
    return Buffer.allocUnsafeSlow(size * 2);
  }

  /** Forgets what an encoder that threw has left. */
  begin(): void {
    this.at = this.committed;
  }

  /** Removes the uncommitted bytes and returns a copy. */
  detach(): Buffer {
    const draft = Buffer.from(this.bytes.subarray(this.committed, this.at));
    this.at = this.committed;
    return draft;
  }

  /** Starts a frame with room for `length` bytes of payload, and returns what `endFrame` needs. */
  startFrame(type: number, channel: number, length: number): number {
    this.reserve(FRAME_OVERHEAD + length);
    this.bytes[this.at] = type;
    this.view.setUint16(this.at + 1, channel);
    this.at += 7;
    return this.position;
  }

  endFrame(start: number): void {
    this.patchLength(start);
    this.reserve(1);
    this.bytes[this.at++] = FRAME_END;
  }

  /** Puts the number of bytes written since `start` into the four bytes before it. */
  patchLength(start: number): void {
    this.view.setUint32(this.committed + start - 4, this.position - start);
  }

  /** Needs eight reserved bytes. Fractions and negative numbers are a RangeError. */
  uint64(value: number | bigint): void {
    if (typeof value === 'number' && value >>> 0 === value) {
      this.view.setUint32(this.at, 0);
      this.view.setUint32(this.at + 4, value);
    } else {
      this.bytes.writeBigUInt64BE(value === 2 ** 64 ? 2n ** 64n - 1n : BigInt(value), this.at);
    }
    this.at += 8;
  }

  raw(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.at);
    this.at += bytes.length;
  }

  longBytes(bytes: Uint8Array): void {
    this.reserve(4);
    this.view.setUint32(this.at, bytes.length);
    this.at += 4;
    this.raw(bytes);
  }

  shortString(value: unknown, field: string): void {
    if (typeof value !== 'string' || !this.tryShortString(value)) {
      throw wrongType(field, 'a string (up to 255 chars)');
    }
  }

  /** False if the text takes more than 255 bytes. */
  tryShortString(text: string): boolean {
    if (text.length > 255) return false;
    const length = this.text(text, 1);
    this.bytes[this.at - length - 1] = length;
    return length <= 255;
  }

  longString(text: string): void {
    const length = this.text(text, 4);
    this.view.setUint32(this.at - length - 4, length);
  }

  /** Writes UTF-8 behind a gap for its length, and returns that length. */
  private text(text: string, gap: number): number {
    const count = text.length;
    this.reserve(gap + count * 3);
    const bytes = this.bytes;
    const start = this.at + gap;
    let length = 0;
    if (count <= LOOP_LIMIT) {
      for (; length < count; length++) {
        const code = text.charCodeAt(length);
        if (code > 127) break;
        bytes[start + length] = code;
      }
    }
    if (length < count) length = bytes.write(text, start);
    this.at = start + length;
    return length;
  }
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function wrongType(field: string, expected: string): TypeError {
  return new TypeError(`Field '${field}' is the wrong type; must be ${expected}`);
}

export function checkNumber(value: unknown, field: string): number {
  if (typeof value !== 'number' || Number.isNaN(value)) throw wrongType(field, 'a number (but not NaN)');
  return value;
}
