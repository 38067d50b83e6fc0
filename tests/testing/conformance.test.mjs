import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { connect } from 'leveret';
import { readCases } from '../conformance/case-files.mjs';
import { runCase } from '../conformance/interpreter.mjs';
import { openBroker, openTrap } from './support.mjs';

describe("RabbitMQ's recorded behaviour (a routed URL, on the manual clock)", () => {
  for (const testCase of readCases()) {
    it(testCase.name, async (t) => {
      const { url } = await openTrap(t);
      const broker = await openBroker(t, { url, hints: 'quiet' });
      const { ok, report } = await runCase(testCase, {
        connect: () => connect(url),
        advance: (ms) => broker.clock.advance(ms),
        idle: () => broker.idle(),
      });
      assert.ok(ok, `${testCase.about}\n${report}`);
    });
  }
});
