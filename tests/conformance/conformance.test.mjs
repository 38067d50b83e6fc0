import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { scratchFolder } from '../support/scratch.mjs';
import { readCases } from './case-files.mjs';
import { runOnLeveret } from './on-leveret.mjs';

const ENGINES = ['native', 'wasm'];
// Each entry gives the location of an empty broker. It gets the test's context, to register any clean-up.
const STORAGES = { memory: () => 'memory:', file: (context) => `file:${scratchFolder(context)}` };

const cases = readCases();

for (const engine of ENGINES) {
  for (const [storage, emptyLocation] of Object.entries(STORAGES)) {
    describe(`RabbitMQ's recorded behaviour (${engine}, ${storage})`, () => {
      for (const testCase of cases) {
        it(testCase.name, async (context) => {
          const { ok, report } = await runOnLeveret(testCase, { engine, location: await emptyLocation(context) });
          assert.ok(ok, `${testCase.about}\n${report}`);
        });
      }
    });
  }
}
