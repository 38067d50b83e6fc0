import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadSource } from '../support/source.mjs';

const { repeatedText } = loadSource('protocol/strings.ts');

/** The cache compares bytes as floats, of which some equal nothing and two are equal to each other. */
const FILLS = { letters: 'abcdefg', zeros: [0], 'NaN-like bytes': [0xff, 0x7f], 'ones alone': [0xff] };
const OTHER_BYTES = [0x00, 0x01, 0x41, 0x7f, 0x80, 0xf8, 0xff];

const memory = Buffer.alloc(100);
const view = new DataView(memory.buffer, memory.byteOffset, memory.length);

function assertDecodes(name, start) {
  name.copy(memory, start);
  const decoded = repeatedText(memory, view, start, name.length);
  if (decoded !== name.toString()) assert.fail(`${name.toString('hex')} was read as ${JSON.stringify(decoded)}`);
}

for (const [kind, fill] of Object.entries(FILLS)) {
  test(`the cache of names tells apart two of ${kind} that differ in one byte`, () => {
    for (let length = 1; length <= 70; length++) {
      const name = Buffer.alloc(length, Buffer.from(fill));
      for (let at = 0; at < length; at++) {
        for (const byte of OTHER_BYTES) {
          const other = Buffer.from(name).fill(byte, at, at + 1);
          [name, other, other, name].forEach(assertDecodes);
        }
      }
    }
  });
}
