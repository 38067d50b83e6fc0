import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { readCases } from '../conformance/case-files.mjs';
import { storageContract } from '../storage/contract.mjs';
import { Edge } from './edge.mjs';

describe('in workerd', { timeout: 300_000 }, () => {
  const edge = new Edge();
  before(() => edge.start());
  after(() => edge.remove());

  describe('DurableObjectStorage', () => {
    for (const [index, { name }] of storageContract.entries()) {
      it(name, () => edge.call(`contract-${index}`, 'contract', name));
    }
  });

  // Each lane is an object, so that one computes while another waits for its disk.
  const lanes = ['a', 'b', 'c', 'd'];
  describe("RabbitMQ's recorded behaviour", { concurrency: lanes.length }, () => {
    for (const testCase of readCases()) {
      it(testCase.name, async () => {
        const lane = lanes.pop();
        const { ok, report } = await edge.call(lane, 'conformance', testCase).finally(() => lanes.push(lane));
        assert.ok(ok, `${testCase.about}\n${report}`);
      });
    }
  });
});
