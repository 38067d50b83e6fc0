// The direction of imports in js/src. Those of types alone, and `#platform`, are not counted.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { test } from 'node:test';
import { root } from '../support/program.mjs';

/** The folders and files of js/src. Each may import from those before it. A folder's entry point counts as the folder. */
const LAYERS = `deferred protocol net client routes host storage server broker connect index instrumentation callbacks
  callback_api reliable testing web durable-object node cli dashboard`.split(/\s+/);
const EXCEPTIONS = ['server/reception -> broker/options', 'testing/test-broker -> cli/terminal'];

const IMPORT = /^(?:import|export) (?!type )[^;]*? from '(\.[^']*)'|require\('(\.[^']*)'\)/gm;
const source = join(root, 'js/src');
const modules = readdirSync(source, { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => file.slice(0, -3).replaceAll('\\', '/'));
const layerOf = (module) => LAYERS.indexOf(module.split('/')[0]);

function importsOf(module) {
  const found = readFileSync(join(source, `${module}.ts`), 'utf8').matchAll(IMPORT);
  return [...found].map(([, imported, required]) => posix.join(posix.dirname(module), imported ?? required));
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
  assert.deepEqual(
    upward.filter((edge) => !EXCEPTIONS.includes(edge)),
    [],
  );
});
