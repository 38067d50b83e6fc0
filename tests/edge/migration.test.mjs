import { after, before, describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { assertWhole } from '../storage/golden/expected.mjs';
import { portableSegmentsOf, UNTORN_V1_STORES } from '../storage/golden/stores.mjs';
import { Edge } from './edge.mjs';

const entry = fileURLToPath(new URL('../storage/golden/worker.mjs', import.meta.url));

describe('a store of format 1 in a Durable Object', { timeout: 120_000 }, () => {
  const edge = new Edge();
  before(() => edge.start({ entry }));
  after(() => edge.remove());

  for (const golden of UNTORN_V1_STORES) {
    it(`${golden.name} opens whole, and again after new traffic`, async () => {
      assertWhole(await edge.call(golden.name, 'tour', portableSegmentsOf(golden)), golden);
    });
  }
});
