// The direction of imports in js/src. Those of types alone are not counted.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { test } from 'node:test';
import { root } from '../support/program.mjs';

/** The folders and files of js/src. Each may import from those before it. A folder's entry point counts as the folder. */
const LAYERS = `common protocol net client routes host storage server broker connect index instrumentation callbacks
  callback_api reliable testing web durable-object node cli dashboard`.split(/\s+/);

const IMPORT = /^(?:import|export) (?!type )[^;]*? from '([.#][^']*)'|require\('(\.[^']*)'\)/gm;
const source = join(root, 'js/src');
const modules = readdirSync(source, { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => file.slice(0, -3).replaceAll('\\', '/'));
const layerOf = (module) => LAYERS.indexOf(module.split('/')[0]);

const PLATFORMS = {
  node: { '#platform': 'node/platform', '#ports': 'node/ports' },
  browser: { '#platform': 'web/platform', '#ports': 'web/ports', '#runtime': 'web/browser' },
  workerd: { '#platform': 'web/platform', '#ports': 'web/ports', '#runtime': 'web/workerd' },
};

/** Imports that start with `#` count only if `aliases` has them. */
function importsOf(module, aliases = {}) {
  const found = readFileSync(join(source, `${module}.ts`), 'utf8').matchAll(IMPORT);
  return [...found]
    .map(([, imported, required]) => imported ?? required)
    .map((path) => aliases[path] ?? posix.join(posix.dirname(module), path))
    .filter((target) => modules.includes(target));
}

test('every module is in a layer', () => {
  assert.deepEqual(
    modules.filter((module) => layerOf(module) < 0),
    [],
  );
});

test('no module imports from a later layer', () => {
  const upward = modules.flatMap((module) =>
    importsOf(module)
      .filter((target) => layerOf(target) > layerOf(module))
      .map((target) => `${module} -> ${target}`),
  );
  assert.deepEqual(upward, []);
});

for (const [platform, aliases] of Object.entries(PLATFORMS)) {
  test(`no imports form a cycle with the platform ${platform}`, () => {
    const [seen, cycles] = [new Set(), []];
    function visit(module, path) {
      if (path.includes(module)) cycles.push([...path.slice(path.indexOf(module)), module].join(' -> '));
      if (seen.has(module)) return;
      seen.add(module);
      for (const target of importsOf(module, aliases)) visit(target, [...path, module]);
    }
    for (const module of modules) visit(module, []);
    assert.deepEqual(cycles, []);
  });
}
