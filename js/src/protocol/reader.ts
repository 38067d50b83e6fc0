import { Buffer } from 'node:buffer';
import { bufferOver } from '#platform';
import { repeatedText, text } from './strings';
import { viewOf } from './writer';

/** A position in received bytes. */
export class Reader {
  bytes: Buffer = Buffer.alloc(0);
  view: DataView = viewOf(this.bytes);
  at = 0;
  /** Whether the numbers in tables are read with their wire types. */
  namesTypes = false;
  // Reading these from the typed array is slow.
  private memory: ArrayBufferLike = this.bytes.buffer;
  private offset = 0;

  open(bytes: Buffer, at: number): this {
    if (bytes !== this.bytes) {
      this.bytes = bytes;
      this.view = viewOf(bytes);
      this.memory = bytes.buffer;
      this.offset = bytes.byteOffset;
    }
    this.at = at;
    return this;
  }

  /** Moves past `length` bytes and returns where they start. */
  skip(length: number): number {
    const start = this.at;
    this.at = start + length;
    return start;
  }

  uint8(): number {
    return this.view.getUint8(this.at++);
  }

  uint16(): number {
    return this.view.getUint16(this.skip(2));
  }

  uint32(): number {
    return this.view.getUint32(this.skip(4));
  }

  uint64(): number {
    const high = this.uint32();
    const low = this.uint32();
    return high === 0 ? low : high * 2 ** 32 + low;
  }

  /** A short string that tends to repeat. */
  name(): string {
    const length = this.uint8();
    return repeatedText(this.bytes, this.view, this.skip(length), length);
  }

  /** A short string that tends to be unique. */
  shortString(): string {
    const length = this.uint8();
    return text(this.bytes, this.skip(length), length);
  }

  longString(): string {
    const length = this.uint32();
    return repeatedText(this.bytes, this.view, this.skip(length), length);
  }

  longBytes(): Buffer {
    const length = this.uint32();
    return this.bytes.subarray(this.skip(length), this.at);
  }

  /** A view of the next bytes, which the caller knows to be there. */
  slice(length: number): Buffer {
    return bufferOver(this.memory, this.offset + this.skip(length), length);
  }
}
