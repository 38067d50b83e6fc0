import { describe, it } from 'node:test';
import { assertWhole } from '../storage/golden/expected.mjs';
import { portableSegmentsOf, UNTORN_V1_STORES } from '../storage/golden/stores.mjs';
import { needsChromium } from '../support/chromium.mjs';
import { openTab } from './site.mjs';
import { useBrowser } from './suite.mjs';

describe('a store of format 1 in IndexedDB', { ...needsChromium(), timeout: 120_000 }, () => {
  const browser = useBrowser();

  for (const golden of UNTORN_V1_STORES) {
    it(`${golden.name} opens whole, and again after new traffic`, async (t) => {
      const { page, call } = await openTab(browser.chromium, browser.site, '/tests/storage/golden/page.mjs');
      t.after(() => page.close());
      assertWhole(await call('loadAndTour', golden.name, portableSegmentsOf(golden)), golden);
    });
  }
});
