import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../support/program.mjs';

/**
 * The `js` blocks of a page. Each is a whole ES module, unless its fence says `js fragment`, which leaves it out.
 * If the next block is a `text` block with only "It prints:" before it, that is the sample's exact output.
 */
export function samplesOf(page) {
  const text = readFileSync(join(root, page), 'utf8');
  const blocks = text.matchAll(/^```(?:js|javascript)\n(.*?)^```\n(?:\s*It prints:\s*^```text\n(.*?)^```$)?/gms);
  return [...blocks].map(({ 1: code, 2: output, index }) => ({
    line: text.slice(0, index).split('\n').length,
    code,
    output,
  }));
}
