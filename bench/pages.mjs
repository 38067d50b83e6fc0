// Runs a module of the benchmarks in Chromium.
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { openTab, startSite } from '../tests/browser/site.mjs';
import { startChromium } from '../tests/support/chromium.mjs';
import { withFolder } from './disk.mjs';

/** Lends `use` the browser's `version`, and `openPage`, which gives a tab that can call the exports of `module`. */
export async function withPages(module, use) {
  const entryPoints = [fileURLToPath(module)];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false, format: 'esm', tsconfigRaw: {} });
  const site = await startSite((path) => (path === '/' ? '<!doctype html>' : outputFiles[0].text));
  return withFolder(async (profile) => {
    const chromium = await startChromium({ profile });
    const openPage = () => openTab(chromium, site, '/page.mjs');
    return use({ version: chromium.browser.version(), openPage }).finally(chromium.close);
  }).finally(site.close);
}
