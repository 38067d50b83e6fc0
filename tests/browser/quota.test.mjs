import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { needsChromium } from '../support/chromium.mjs';
import { startSite } from './site.mjs';
import { missing, useBrowser } from './suite.mjs';

const LOCATION = 'indexeddb:full';
const MIB = 1 << 20;
const QUOTA = 24 * MIB;
const LOADS = {
  'large batches': { count: 100, size: 40_000 },
  'small writes': { count: 2, size: 40_000 },
  'messages larger than the first ballast': { count: 1, size: 4 * MIB },
};

describe('a full quota', { ...needsChromium(), concurrency: 2, timeout: 600_000 }, () => {
  const browser = useBrowser();

  /** Chromium takes a quota only for an origin that has stored nothing yet. */
  async function startedWithQuota(t, quotaSize) {
    const site = await startSite();
    t.after(site.close);
    const tab = await browser.tab(t, 'app', site);
    const session = await tab.page.context().newCDPSession(tab.page);
    await session.send('Storage.overrideQuotaForOrigin', { origin: site.origin, quotaSize });
    await tab.call('start', LOCATION);
    return tab;
  }

  it('is not all that can take a store, so a page asks for it to persist', async (t) => {
    const { page, call } = await browser.tab(t, 'app');
    await page.evaluate(() => {
      navigator.storage.persist = async () => Object.assign(globalThis, { hasAsked: true });
    });
    await call('start', 'indexeddb:kept');
    assert.equal(await page.evaluate(() => globalThis.hasAsked), true);
  });

  for (const [load, { count, size }] of Object.entries(LOADS)) {
    it(`reached by ${load} nacks and blocks, keeps what was confirmed, and unblocks once drained`, async (t) => {
      const { call } = await startedWithQuota(t, QUOTA);
      await call('stream', 'job', count, size);
      await call('untilHas', 'events', ['blocked']);
      await call('endStream');
      const full = await call('untilCount', 'nacked', 1);
      assert.ok(full.confirmed.length * size > QUOTA / 4, `only ${full.confirmed.length} messages fitted`);

      await call('consume', LOCATION);
      await call('untilHas', 'events', ['unblocked']);
      assert.deepEqual(await call('publish', 'again', 3), Array(3).fill('confirmed'));
      const { confirmed } = await call('report');
      const { delivered, nacked, lost, events } = await call('untilHas', 'delivered', confirmed);
      assert.deepEqual(missing(nacked, delivered), nacked);
      assert.deepEqual([lost, missing(events, ['blocked', 'unblocked'])], [[], []]);
    });
  }

  it('lets the store reopen and drain after a reload', async (t) => {
    const { page, call } = await startedWithQuota(t, QUOTA);
    await call('stream', 'job', 100, 40_000);
    const { confirmed } = await call('untilCount', 'nacked', 1);
    await page.reload();
    await call('start', LOCATION);
    assert.deepEqual(missing(confirmed, await call('takeAll')), []);
  });

  it('stops the broker at a message larger than the room that was held back, and keeps the rest', async (t) => {
    const { page, call } = await startedWithQuota(t, 5 * MIB);
    assert.deepEqual(await call('publish', 'kept', 1), ['confirmed']);
    assert.deepEqual(await call('publish', 'huge', 1, 6 * MIB), ['nacked']);
    await call('untilHas', 'events', ['close']);
    await page.reload();
    await call('start', LOCATION);
    assert.deepEqual(await call('takeAll'), ['kept1']);
  });
});
