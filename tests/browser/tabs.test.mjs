import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { describe, it } from 'node:test';
import { crash, needsChromium, startChromium } from '../support/chromium.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { fromCheckout, openTab, startSite } from './site.mjs';
import { missing, useBrowser } from './suite.mjs';

const ENDINGS = {
  closes: (page) => page.close(),
  crashes: crash,
  'goes into the back/forward cache': (page) => page.evaluate(() => location.assign('/?elsewhere')),
};
const HOLDER = { acks: false, prefetch: 3 };
const WORKER = { acks: true, prefetch: 20 };

describe('tabs that share a broker on IndexedDB', { ...needsChromium(), timeout: 600_000 }, () => {
  const browser = useBrowser();
  async function started(t, options, site) {
    const tab = await browser.tab(t, 'app', site);
    await tab.call('start', `indexeddb:${t.name}`, options);
    return tab;
  }

  it('keep confirmed messages over a reload, in order, and not the acked ones', async (t) => {
    const { page, call } = await started(t);
    const reload = async () => {
      await page.reload();
      await call('start', `indexeddb:${t.name}`);
    };
    await call('publish', 'small', 50);
    await call('publish', 'large', 3, 700_000);
    const { confirmed } = await call('report');
    assert.equal(confirmed.length, 53);
    await reload();
    assert.deepEqual(await call('takeAll'), confirmed);
    await call('stop');
    await reload();
    assert.deepEqual(await call('takeAll'), []);
  });

  it('keep confirmed messages when Chromium is killed as they publish', async (t) => {
    let chromium;
    t.after(() => chromium?.close());
    const profile = scratchFolder(t);
    async function restart() {
      await chromium?.close();
      chromium = await startChromium({ profile });
      const { call } = await openTab(chromium, browser.site, '/tests/browser/pages/app.mjs');
      await call('start', 'indexeddb:killed');
      return call;
    }
    let call = await restart();
    await call('publish', 'large', 20, 50_000);
    // Small writes, and enough of them to finish a segment.
    await call('stream', 'small', 10, 3000);
    const { confirmed } = await call('untilCount', 'confirmed', 400);
    call = await restart();
    assert.deepEqual((await call('takeAll')).slice(0, confirmed.length), confirmed);
  });

  it("lose nothing, and only reconnect, when the owner crashes amid two others' work", async (t) => {
    const owner = await started(t, { consumer: HOLDER });
    const producer = await started(t, { recovery: true });
    const worker = await started(t, { recovery: true, consumer: WORKER });
    await producer.call('stream', 'job', 10, 500);
    await worker.call('untilCount', 'delivered', 100);
    assert.equal((await owner.call('untilCount', 'delivered', 3)).delivered.length, 3);
    await crash(owner.page);
    const before = await producer.call('untilHas', 'events', ['connect']);
    await producer.call('untilCount', 'confirmed', before.confirmed.length + 100);
    await producer.call('endStream');
    const { confirmed, nacked, events } = await producer.call('report');
    const worked = await worker.call('untilHas', 'delivered', confirmed);
    assert.deepEqual(nacked, []);
    for (const heard of [events, worked.events]) {
      assert.deepEqual(missing(heard, ['error']), ['disconnect', 'connect']);
    }
  });

  for (const role of ['owner', 'guest']) {
    for (const [ends, end] of Object.entries(ENDINGS)) {
      it(`get the unacked messages of the ${role} when it ${ends}`, async (t) => {
        const other = role === 'guest' ? await started(t) : undefined;
        const holder = await started(t, { consumer: HOLDER });
        await holder.call('publish', 'held', 3);
        const { delivered } = await holder.call('untilCount', 'delivered', 3);
        const heir = await started(t, { recovery: true, consumer: WORKER });
        assert.deepEqual((await heir.call('report')).delivered, []);
        await end(holder.page);
        assert.deepEqual((await heir.call('untilCount', 'delivered', 3)).redelivered, delivered);
        if (other) assert.deepEqual((await other.call('report')).events, []);
      });
    }
  }

  it('all get a connection while owners come and go', async (t) => {
    const tabs = [await browser.tab(t, 'app'), await browser.tab(t, 'app'), await browser.tab(t, 'app')];
    await Promise.all(tabs.map(({ call }) => call('comeAndGo', `indexeddb:${t.name}`, 60)));
  });

  it('carry a flood of large messages to and from a guest', async (t) => {
    await started(t);
    const guest = await started(t, { consumer: WORKER });
    assert.deepEqual(await guest.call('publish', 'large', 12, 900_000), Array(12).fill('confirmed'));
    const { confirmed, delivered } = await guest.call('untilCount', 'delivered', 12);
    assert.deepEqual(delivered, confirmed);
  });

  it('stop an owner whose lock is stolen', async (t) => {
    const old = await started(t);
    await old.call('publish', 'before', 1);
    const next = await browser.tab(t, 'app');
    await next.call('stealLock', t.name);
    await old.call('untilHas', 'events', ['close']);
    assert.deepEqual(await old.call('publish', 'after', 1), ['lost']);
    await next.call('start', `indexeddb:${t.name}`);
    assert.deepEqual(await next.call('takeAll'), ['before1']);
  });

  it('take no write and give no confirm from an owner that was deposed while it hung', async (t) => {
    const gate = new EventEmitter();
    const site = await startSite(async (path) => {
      if (path !== '/hang') return fromCheckout(path);
      gate.emit('hung');
      await once(gate, 'wake');
      return '';
    });
    t.after(site.close);
    const old = await started(t, {}, site);
    const next = await browser.tab(t, 'app', site);
    await old.call('publish', 'before', 1);
    const hung = once(gate, 'hung');
    const outcomes = old.call('publishAndHang', 'stale', '/hang');
    await hung;
    await next.call('stealLock', t.name);
    await next.call('start', `indexeddb:${t.name}`);
    await next.call('publish', 'next', 1);
    gate.emit('wake');
    assert.notDeepEqual(await outcomes, ['confirmed']);
    await old.call('untilHas', 'events', ['close']);
    await next.page.reload();
    await next.call('start', `indexeddb:${t.name}`);
    assert.deepEqual(await next.call('takeAll'), ['before1', 'next1']);
  });

  it('refuse every change from an earlier epoch', async (t) => {
    const { call } = await browser.tab(t, 'storage');
    assert.deepEqual(await call('changeAfterTakeover', t.name), {
      refusals: Array(4).fill('another tab has taken it over'),
      segments: [{ id: 1, size: 8 }],
    });
  });
});
