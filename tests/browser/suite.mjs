import assert from 'node:assert/strict';
import { after, before } from 'node:test';
import { startChromium } from '../support/chromium.mjs';
import { openTab, startSite } from './site.mjs';

/** Gives a suite a Chromium and a site. `tab(context, name)` opens `pages/NAME.mjs` until that test ends. */
export function useBrowser() {
  const browser = {
    async tab(context, name, site = browser.site) {
      const tab = await openTab(browser.chromium, site, `/tests/browser/pages/${name}.mjs`);
      context?.after(() => tab.page.close());
      return tab;
    },
  };
  before(async () => {
    browser.site = await startSite();
    browser.chromium = await startChromium();
  });
  after(() => {
    browser.site?.close();
    return browser.chromium?.close();
  });
  return browser;
}

/** The names in `wanted` that are not in `found`. */
export function missing(wanted, found) {
  const present = new Set(found);
  return wanted.filter((name) => !present.has(name));
}

/** What `roundTrips` of `pages/round-trip.mjs` gives when all is well. */
export const GREETINGS = 'héllo ✓,héllo ✓';

/** Opens a page that runs `pages/main.mjs`, and checks what it shows. */
export async function expectGreetings(context, { chromium }, url) {
  const page = await chromium.open(url);
  context.after(() => page.close());
  assert.deepEqual(JSON.parse(await page.textContent('output')), {
    page: GREETINGS,
    worker: GREETINGS,
    violations: [],
  });
}
