import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, it } from 'node:test';
import { root, runNode } from '../support/program.mjs';
import { samplesOf } from './samples.mjs';

const docs = readdirSync(join(root, 'docs')).filter((name) => name.endsWith('.md'));

for (const page of ['README.md', 'CHANGELOG.md', ...docs.map((name) => `docs/${name}`)]) {
  describe(page, () => {
    for (const { line, code, output } of samplesOf(page)) {
      it(`the sample at line ${line} runs`, () => {
        const printed = runNode(['--input-type=module'], { input: code });
        if (output !== undefined) assert.equal(printed, output);
      });
    }

    it('links only to files that exist', () => {
      const links = readFileSync(join(root, page), 'utf8').matchAll(/\]\((?!\w+:)([^)#]+)[^)]*\)/g);
      const broken = [...links].map((link) => link[1]).filter((path) => !existsSync(join(root, dirname(page), path)));
      assert.deepEqual(broken, []);
    });
  });
}
