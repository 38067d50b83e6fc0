import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { readCases } from '../conformance/case-files.mjs';
import { storageContract } from '../storage/contract.mjs';
import { needsChromium } from '../support/chromium.mjs';
import { useBrowser } from './suite.mjs';

const STORAGES = { memory: () => 'memory:', IndexedDB: (index) => `indexeddb:case-${index}` };

describe('in Chromium', { ...needsChromium(), timeout: 600_000 }, () => {
  const browser = useBrowser();
  let opening;
  async function call(...args) {
    opening ??= browser.tab(undefined, 'cases');
    return (await opening).call(...args);
  }

  for (const [storage, emptyLocation] of Object.entries(STORAGES)) {
    // Each case has a broker and a clock of its own, so their waits for the disk can overlap.
    describe(`RabbitMQ's recorded behaviour (${storage})`, { concurrency: 4 }, () => {
      for (const [index, testCase] of readCases().entries()) {
        it(testCase.name, async () => {
          const { ok, report } = await call('playCase', JSON.stringify(testCase), emptyLocation(index));
          assert.ok(ok, `${testCase.about}\n${report}`);
        });
      }
    });
  }

  describe('IndexedDbStorage', () => {
    for (const { name } of storageContract) it(name, () => call('checkRule', name));
  });
});
