import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { root, runNode } from '../support/program.mjs';
import { pack } from './packed.mjs';

const read = (path) => readFileSync(join(root, path), 'utf8');
const manifest = JSON.parse(read('package.json'));
const pathsOf = (entry) => (typeof entry === 'string' ? [join(entry)] : Object.values(entry).flatMap(pathsOf));
const named = new Set(pathsOf([manifest.exports, manifest.bin]));
const isTypes = (path) => /\.d\.m?ts$/.test(path);
const runTool = (path, ...args) => runNode([join(root, 'node_modules', path), ...args]);

const DOCUMENTS = ['CHANGELOG.md', 'LICENSE', 'README.md', 'dist/THIRD-PARTY-LICENSES.txt'];
const filesIn = (folder) => readdirSync(join(root, folder)).map((name) => `${folder}/${name}`);
const EXAMPLES = [
  ...['', '/zero-loss', '/opentelemetry']
    .flatMap((folder) => filesIn(`js-examples${folder}`))
    .filter((path) => path.endsWith('.mjs')),
  ...filesIn('js-examples/testing').filter((path) => path.includes('/ladder.')),
  'js-examples/edge/worker.mjs',
];
/** What the entry points load. */
const LOADED = [
  /^dist\/(bundle\.js|wasm-glue\.js|leveret\.wasm|leveret\.\w+-\w+\.node)$/,
  /^dist\/(browser|workerd)\/bundle\.mjs$/,
  /^dist\/dashboard\/[\w-]+\.(html|css|js|svg)$/,
];

describe("the tarball's contents", () => {
  let scratch;
  let packed;

  before(() => {
    scratch = mkdtempSync(join(tmpdir(), 'leveret-packaging-'));
    [packed] = pack(scratch, '.');
  });

  after(() => rmSync(scratch, { recursive: true, force: true }));

  it('pass publint, with warnings as errors', () => {
    runTool('.bin/publint', 'run', packed.tarball, '--strict');
  });

  it('pass are-the-types-wrong, in every way of resolving', () => {
    runTool('.bin/attw', packed.tarball, '--profile', 'strict', '--no-definitely-typed', '--format', 'ascii');
  });

  it('are the entry points, what they load, and the documents', () => {
    const isCode = (path) => isTypes(path) || named.has(path) || LOADED.some((pattern) => pattern.test(path));
    assert.deepEqual(
      packed.files.filter((path) => !isCode(path)).sort(),
      [...DOCUMENTS, ...filesIn('docs'), ...EXAMPLES].sort(),
    );
  });

  it('have all that the README and the manual link to', () => {
    const linksOf = (page) => read(page).match(/(?<=\]\()(?!\w+:)[^)#]+/g) ?? [];
    const pages = packed.files.filter((path) => path.endsWith('.md'));
    const linked = pages.flatMap((page) => linksOf(page).map((link) => join(dirname(page), link)));
    assert.ok(linked.includes('docs/ratios.svg'));
    assert.deepEqual(
      linked.filter((path) => !packed.files.includes(path)),
      [],
    );
  });

  it('have just the declarations that the public types need, and those compile alone', () => {
    const flags = '--ignoreConfig --strict --noEmit --listFiles --target es2022 --types node --module nodenext';
    const listed = runTool('typescript/bin/tsc', ...flags.split(' '), ...[...named].filter(isTypes))
      .trim()
      .split('\n');
    const needed = listed.map((path) => relative(root, path));
    assert.deepEqual(packed.files.filter(isTypes).sort(), needed.filter((path) => path.startsWith('dist/')).sort());
    assert.deepEqual(
      needed.filter((path) => /@types\/(?!node\/)/.test(path)),
      [],
    );
  });

  it('have the licences of bundled packages and crates', () => {
    const sections = read('dist/THIRD-PARTY-LICENSES.txt').split(/^=+$/m);
    for (const name of [
      'buffer',
      'events',
      'ieee754',
      '@noble/hashes',
      'thiserror',
      'slab',
      'xxhash-rust',
      'wasm-bindgen',
    ]) {
      assert.match(sections.find((section) => section.includes(`\n${name} `)) ?? `no ${name}`, /permi(ssion|tted)/i);
    }
  });
});
