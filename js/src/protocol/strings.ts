import type { Buffer } from 'node:buffer';

const SLOTS = 512;
const SLOT_SIZE = 64;

// Consumer tags, routing keys and header names repeat, and comparing their bytes is cheaper than decoding them.
const texts: string[] = new Array(SLOTS).fill('');
const lengths = new Uint8Array(SLOTS);
const ends = new Int32Array(2 * SLOTS);
const known = new DataView(new ArrayBuffer(SLOTS * SLOT_SIZE));

/** Decodes UTF-8 that is likely to have been seen before. */
export function repeatedText(bytes: Buffer, view: DataView, start: number, length: number): string {
  if (length < 4 || length > SLOT_SIZE) return text(bytes, start, length);
  const last = length - 4;
  const head = view.getInt32(start, true);
  const tail = view.getInt32(start + last, true);
  const slot = Math.imul(Math.imul(head, 31) + tail + length, 0x9e3779b1) >>> 23;
  const base = slot * SLOT_SIZE;
  if (lengths[slot] === length && ends[2 * slot] === head && ends[2 * slot + 1] === tail) {
    if (length <= 8 || isKnown(base, view, start, length)) return texts[slot];
  }
  return remember(slot, bytes, view, start, length);
}

/** Compares eight bytes at a time. Equal floats have equal bytes, except for the two zeros. */
function isKnown(base: number, view: DataView, start: number, length: number): boolean {
  const last = length - 8;
  for (let at = 4; at < length - 4; at += 8) {
    const from = Math.min(at, last);
    const word = view.getFloat64(start + from, true);
    if (word !== known.getFloat64(base + from, true) || word === 0) return false;
  }
  return true;
}

function remember(slot: number, bytes: Buffer, view: DataView, start: number, length: number): string {
  const base = slot * SLOT_SIZE;
  const last = length - 4;
  for (let at = 0; at < last; at += 4) known.setInt32(base + at, view.getInt32(start + at, true), true);
  ends[2 * slot] = view.getInt32(start, true);
  ends[2 * slot + 1] = view.getInt32(start + last, true);
  known.setInt32(base + last, ends[2 * slot + 1], true);
  lengths[slot] = length;
  texts[slot] = text(bytes, start, length);
  return texts[slot];
}

const SHORT = 32;
const codesByLength: number[][] = Array.from({ length: SHORT + 1 }, (_, length) => new Array(length).fill(0));

/** Decodes UTF-8. Short ASCII stays in JavaScript, where it costs less than the call into the runtime. */
export function text(bytes: Buffer, start: number, length: number): string {
  if (length === 0) return '';
  if (length <= SHORT) {
    const codes = codesByLength[length];
    let all = 0;
    for (let i = 0; i < length; i++) {
      codes[i] = bytes[start + i];
      all |= codes[i];
    }
    if (all < 128) return String.fromCharCode.apply(null, codes);
  }
  return bytes.toString('utf8', start, start + length);
}
