// The parts of `npm run bench`, in the order in which they run. Each has a block of its name in docs/benchmarks.md.
//   rows      those that can be named alone
//   usesDisk  whether those rows need a real disk
import { BACKLOGS, showBacklogOnDisk } from './backlog-on-disk.mjs';
import { showCrowd } from './crowd.mjs';
import { showLeaks } from './guest/leaks.mjs';
import { STALLS, showStalls } from './guest/stalls.mjs';
import { showStart } from './guest/start.mjs';
import { NEIGHBOURS, showNeighbours } from './neighbours.mjs';
import { showRelease } from './release.mjs';
import { ROWS } from './rows.mjs';
import { showScaling } from './scaling.mjs';
import { showSoak } from './soak.mjs';
import { compare, countsOf } from './throughput.mjs';
import { WIDE_ROWS } from './wide/rows.mjs';
import { showWide } from './wide/show.mjs';
import { showWrites, WRITES } from './writes.mjs';

const always = () => true;
const rowsNamed = (names) => names.map((name) => ({ name }));

function showThroughput({ rows, sides, count, withPeer }) {
  const alone = () => compare(rows, { sides: sides.filter((side) => side !== 'RabbitMQ'), count });
  if (!sides.includes('RabbitMQ') || !rows.some((row) => countsOf(row).RabbitMQ)) return alone();
  return withPeer((peer) => (peer ? compare(rows, { sides, url: peer.url, count }) : alone()));
}

async function showGuest({ rows, engines, count }) {
  const names = rows.map((row) => row.name);
  const stalls = names.filter((name) => name in STALLS);
  if (stalls.length > 0) await showStalls(stalls, engines, count);
  if (names.includes('start')) showStart(engines);
  if (names.includes('leaks')) await showLeaks(engines, count);
}

/** The rows that are keys of `table` go to `showTable`, and the row `single` has a table of its own. */
function partOf(table, showTable, single, showSingle) {
  async function show({ rows, engines, count }) {
    const names = rows.map((row) => row.name);
    const shared = names.filter((name) => name in table);
    if (shared.length > 0) await showTable(shared, engines, count);
    if (names.includes(single)) await showSingle(engines, count);
  }
  return { rows: rowsNamed([...Object.keys(table), ...(single ? [single] : [])]), usesDisk: always, show };
}

export const PARTS = {
  throughput: { rows: ROWS, usesDisk: (rows) => rows.some((row) => row.onDisk), show: showThroughput },
  wide: { rows: WIDE_ROWS, usesDisk: always, show: (settings) => showWide(settings.rows, settings) },
  guest: { rows: rowsNamed([...Object.keys(STALLS), 'start', 'leaks']), usesDisk: always, show: showGuest },
  scaling: { show: ({ engines, count }) => showScaling(engines, count) },
  crowd: { show: ({ engines, count }) => showCrowd(engines, count) },
  'backlog-on-disk': partOf(BACKLOGS, showBacklogOnDisk, 'waking', async (engines, count) =>
    (await import('./waking.mjs')).showWaking(engines, count),
  ),
  neighbours: partOf(NEIGHBOURS, showNeighbours, 'release', showRelease),
  writes: partOf(WRITES, showWrites),
  relay: {
    usesDisk: always,
    show: async ({ engines, count }) => (await import('./relay.mjs')).showRelay(engines, count),
  },
  browser: { usesDisk: always, show: async ({ count }) => (await import('./browser.mjs')).showBrowser(count) },
  soak: { usesDisk: always, show: ({ engines, flow }) => showSoak(engines, flow) },
};
