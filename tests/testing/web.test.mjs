import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { startWorkerd } from '../../js-examples/edge/workerd.mjs';
import { openTab } from '../browser/site.mjs';
import { useBrowser } from '../browser/suite.mjs';
import { needsChromium } from '../support/chromium.mjs';
import { scratchFolder } from '../support/scratch.mjs';

const SEEN = 'kept, then false';

describe('in Chromium', needsChromium(), () => {
  const browser = useBrowser();

  it('a test broker routes, restarts and moves its clock', async () => {
    const { call } = await openTab(browser.chromium, browser.site, '/tests/testing/web-scene.mjs');
    assert.equal(await call('play'), SEEN);
  });
});

describe('in workerd', () => {
  it('a test broker routes, restarts and moves its clock', async (t) => {
    const entry = fileURLToPath(new URL('web-scene.mjs', import.meta.url));
    const workerd = await startWorkerd({ entry, folder: scratchFolder(t), className: 'Unused', binding: 'UNUSED' });
    t.after(workerd.kill);
    assert.equal(await (await fetch(workerd.url)).text(), SEEN);
  });
});
