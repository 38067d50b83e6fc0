import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, it } from 'node:test';
import { root, runNode } from '../support/program.mjs';
import { samplesOf } from './samples.mjs';

const docs = readdirSync(join(root, 'docs')).filter((name) => name.endsWith('.md'));
const read = (page) => readFileSync(join(root, page), 'utf8');

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page) =>
  read(page)
    .match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

for (const page of ['README.md', 'CHANGELOG.md', ...docs.map((name) => `docs/${name}`)]) {
  describe(page, () => {
    for (const { line, code, output } of samplesOf(page)) {
      it(`the sample at line ${line} runs`, () => {
        const printed = runNode(['--input-type=module'], { input: code });
        if (output !== undefined) assert.equal(printed, output);
      });
    }

    it('links only to files and headings that exist', () => {
      const links = [...read(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)];
      const broken = links.filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
      });
      assert.deepEqual(
        broken.map(([link]) => link),
        [],
      );
    });
  });
}

it("the README's table has every page", () => {
  const rows = read('README.md').match(/^\|.*/gm).join('');
  assert.deepEqual(
    docs.filter((name) => !rows.includes(`(docs/${name})`)),
    [],
  );
});
