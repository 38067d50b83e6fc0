import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { Edge } from './edge.mjs';

test("a plain worker's requests share a broker in memory", async (t) => {
  const { workerd } = await Edge.during(t, { entry: fileURLToPath(new URL('worker/plain.mjs', import.meta.url)) });
  for (let count = 1; count <= 200; count++) assert.equal(await (await fetch(workerd.url)).text(), `${count}`);
});
