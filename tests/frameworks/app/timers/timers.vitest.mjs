import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { test, vi } from 'vitest';
import register from './cases.cjs';

const require = createRequire(import.meta.url);

// Vitest leaves packages to Node, so its own reset would not load this one again.
function load(name) {
  for (const path of Object.keys(require.cache)) if (/leveret.dist.*\.js$/.test(path)) delete require.cache[path];
  return require(name);
}

register(test, vi, load);

test("the alias serves the project's own imports", async () => {
  assert.equal((await import('amqplib')).Broker.name, (await import('leveret')).Broker.name);
});
