import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { readCases } from '../conformance/case-files.mjs';
import { runOnLeveret } from '../conformance/on-leveret.mjs';
import { describeOnPostgres } from './server.mjs';

describeOnPostgres("RabbitMQ's recorded behaviour (native, postgres)", (site) => {
  describe('as brokers that share a database', { concurrency: 4 }, () => {
    for (const testCase of readCases()) {
      it(testCase.name, async () => {
        const { ok, report } = await runOnLeveret(testCase, { engine: 'native', location: site.location() });
        assert.ok(ok, `${testCase.about}\n${report}`);
      });
    }
  });
});
