// Leveret's rates in Chromium, beside its peers' there.
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { openTab, startSite } from '../tests/browser/site.mjs';
import { startChromium } from '../tests/support/chromium.mjs';
import { withFolder } from './disk.mjs';
import { grouped, printTable } from './table.mjs';
import { verdict } from './throughput.mjs';

const ROWS = [
  { name: 'work', counts: { Leveret: 300_000, peer: 300_000 }, peer: 'smqp', times: 3 },
  { name: 'durable', counts: { Leveret: 100_000, peer: 2_000 }, peer: 'a transaction each', times: 10 },
];

/** Each side has a tab, and they take turns: the median of three runs after a warm-up. */
async function measure(chromium, site, { name, counts }, count) {
  const sides = [];
  for (const side of Object.keys(counts))
    sides.push({ side, rates: [], ...(await openTab(chromium, site, '/page.mjs')) });
  for (const share of [1 / 4, 1, 1, 1]) {
    for (const { side, rates, page, call } of sides) {
      await page.bringToFront();
      rates.push(await call('rate', name, side, Math.ceil((count ?? counts[side]) * share)));
    }
  }
  for (const { page } of sides) await page.close();
  return sides.map(({ rates }) => rates.slice(1).sort((a, b) => a - b)[1]);
}

async function compareIn(profile, site, count) {
  const chromium = await startChromium({ profile });
  try {
    const lines = [];
    for (const row of ROWS) {
      const [ours, theirs] = await measure(chromium, site, row, count);
      const target = `${row.times} × ${row.peer}`;
      lines.push([row.name, grouped(ours), grouped(theirs), target, verdict(ours / theirs, row.times)]);
    }
    const title = `Messages a second in Chromium ${chromium.browser.version()}`;
    printTable(title, ['Workload', 'Leveret', 'Peer', 'Target', 'Ratio'], lines);
  } finally {
    await chromium.close();
  }
}

export async function showBrowser(count) {
  const entryPoints = [fileURLToPath(new URL('browser-page.mjs', import.meta.url))];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false, format: 'esm', tsconfigRaw: {} });
  const site = await startSite((path) => (path === '/' ? '<!doctype html>' : outputFiles[0].text));
  await withFolder((profile) => compareIn(profile, site, count)).finally(site.close);
}
