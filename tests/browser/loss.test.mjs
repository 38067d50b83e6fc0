// What the browser itself loses: a value's file, or a whole database.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { needsChromium, startChromium } from '../support/chromium.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { openTab, startSite } from './site.mjs';
import { missing } from './suite.mjs';

const [LOCATION, RESCUED] = ['indexeddb:jobs', 'indexeddb:rescued'];

/** A Chromium whose profile outlives it. It has one tab, with `app` and `rescue` for the two modules of that name. */
async function startProfile(t) {
  let chromium;
  t.after(() => chromium?.close());
  const profile = scratchFolder(t);
  const site = await startSite();
  t.after(site.close);
  const folder = join(profile, 'Default/IndexedDB');
  const subject = {
    folder,
    files: () =>
      readdirSync(folder, { recursive: true })
        .map((name) => join(folder, name))
        .filter((file) => statSync(file).isFile()),
    /** `harm` runs while no Chromium does. */
    async restart(harm) {
      await chromium?.close();
      harm?.();
      chromium = await startChromium({ profile });
      const { page, call, callIn } = await openTab(chromium, site, '/tests/browser/pages/app.mjs');
      const warnings = [];
      page.on('console', (message) => message.type() === 'warning' && warnings.push(message.text()));
      const rescue = (...args) => callIn('/tests/browser/pages/rescue.mjs', ...args);
      const warned = (code) => warnings.filter((text) => text.startsWith(`[${code}]`));
      Object.assign(subject, { page, app: call, rescue, warned });
    },
  };
  await subject.restart();
  return subject;
}

describe('a store in IndexedDB', { ...needsChromium(), timeout: 300_000 }, () => {
  /** Each message is a write of its own, and large enough to get a file. */
  async function withMessages(t, count) {
    const subject = await startProfile(t);
    await subject.app('start', LOCATION);
    for (let sent = 0; sent < count; sent++) await subject.app('publish', 'job', 1, 200_000);
    const lose = (name) => rmSync(subject.files().find((file) => readFileSync(file).includes(`${name} `)));
    return Object.assign(subject, { lose, confirmed: (await subject.app('report')).confirmed });
  }

  // The last write must not pass for one that a crash has torn.
  for (const lost of ['job2', 'job8']) {
    it(`that has lost the file of ${lost} of 8 is damaged, and a salvage has the others`, async (t) => {
      const subject = await withMessages(t, 8);
      await subject.restart(() => subject.lose(lost));
      const { damage, torn } = await subject.rescue('check', LOCATION);
      assert.deepEqual([damage.length, torn], [1, undefined]);
      if (lost === 'job8') {
        const refusal = await subject.rescue('open', LOCATION);
        assert.equal(refusal?.code, 'LEVERET_DAMAGED', refusal?.message);
        assert.match(refusal.message, /Broker\.salvage/);
        const placeOf = ({ segment, offset, length }) => [segment, offset, length];
        assert.deepEqual(refusal.damage.map(placeOf), damage.map(placeOf));
      }

      assert.equal((await subject.rescue('salvage', LOCATION, RESCUED)).messages, 7);
      await subject.app('start', RESCUED);
      assert.deepEqual(await subject.app('takeAll'), missing(subject.confirmed, [lost]));
    });
  }

  it('that has lost a file from before its checkpoint opens, reports that, and delivers the rest', async (t) => {
    const subject = await withMessages(t, 8);
    await subject.restart(() => subject.lose('job2'));
    await subject.rescue('start', LOCATION);
    assert.deepEqual(await subject.rescue('takeAll'), missing(subject.confirmed, ['job2']));
    assert.equal(subject.warned('LEVERET_DAMAGED').length, 1);
  });

  it('that loses a file while it is open makes no backup with a hole', async (t) => {
    const subject = await withMessages(t, 3);
    await subject.restart();
    await subject.rescue('start', LOCATION);
    subject.lose('job2');
    assert.equal((await subject.rescue('backup', RESCUED))?.code, 'LEVERET_DAMAGED');
  });

  const corrupt = ({ files }) => {
    for (const file of files()) writeFileSync(file, Buffer.alloc(statSync(file).size, 'x'));
  };
  const WIPES = {
    'Chromium has found corrupt': { harm: corrupt },
    'Chromium has found corrupt, and that has no marker': {
      before: ({ page }) => page.evaluate(() => caches.delete('leveret:jobs')),
      harm: corrupt,
    },
    'Chromium has found corrupt when the application opened its own': {
      harm: corrupt,
      after: ({ page }) =>
        page.evaluate(() => new Promise((onsuccess) => Object.assign(indexedDB.open('own'), { onsuccess }))),
    },
    'a disk cleaner has deleted': { harm: ({ folder }) => rmSync(folder, { recursive: true }) },
  };
  for (const [what, { before, harm, after }] of Object.entries(WIPES)) {
    it(`whose database ${what} does not pass for a new one`, async (t) => {
      const subject = await withMessages(t, 1);
      assert.deepEqual(subject.warned('LEVERET_STORE_LOST'), []);
      await before?.(subject);
      await subject.restart(() => harm(subject));
      await after?.(subject);
      await subject.rescue('open', LOCATION);
      await subject.rescue('open', LOCATION);
      assert.equal(subject.warned('LEVERET_STORE_LOST').length, 1);
    });
  }

  it('that was deleted on purpose starts anew in silence', async (t) => {
    const { page, rescue, warned } = await startProfile(t);
    await rescue('open', LOCATION);
    await page.evaluate(() => Promise.all([indexedDB.deleteDatabase('leveret:jobs'), caches.delete('leveret:jobs')]));
    await rescue('open', LOCATION);
    assert.deepEqual(warned('LEVERET_STORE_LOST'), []);
  });

  it('that the browser may evict says so once, and one that persists does not', async (t) => {
    const { page, rescue, warned } = await startProfile(t);
    const warning = page.waitForEvent('console', { timeout: 10_000 });
    for (let opening = 0; opening < 3; opening++) await rescue('open', LOCATION);
    await warning;
    await page.evaluate(() => {
      navigator.storage.persist = async () => true;
    });
    await rescue('open', 'indexeddb:kept');
    assert.equal(warned('LEVERET_NOT_PERSISTENT').length, 1);
  });
});
