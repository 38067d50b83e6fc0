// The parts of `npm run bench`, in the order in which they run. Each has a block of its name in docs/benchmarks.md.
//   rows      those that can be named alone
//   usesDisk  whether those rows need a real disk
import { showBacklogOnDisk } from './backlog-on-disk.mjs';
import { showCrowd } from './crowd.mjs';
import { showLeaks } from './guest/leaks.mjs';
import { STALLS, showStalls } from './guest/stalls.mjs';
import { showStart } from './guest/start.mjs';
import { ROWS } from './rows.mjs';
import { showScaling } from './scaling.mjs';
import { showSoak } from './soak.mjs';
import { compare, countsOf } from './throughput.mjs';
import { WIDE_ROWS } from './wide/rows.mjs';
import { showWide } from './wide/show.mjs';

const always = () => true;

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

export const PARTS = {
  throughput: { rows: ROWS, usesDisk: (rows) => rows.some((row) => row.onDisk), show: showThroughput },
  wide: { rows: WIDE_ROWS, usesDisk: always, show: (settings) => showWide(settings.rows, settings) },
  guest: {
    rows: [...Object.keys(STALLS), 'start', 'leaks'].map((name) => ({ name })),
    usesDisk: always,
    show: showGuest,
  },
  scaling: { show: ({ engines, count }) => showScaling(engines, count) },
  crowd: { show: ({ engines, count }) => showCrowd(engines, count) },
  'backlog-on-disk': { usesDisk: always, show: ({ engines, count }) => showBacklogOnDisk(engines, count) },
  relay: {
    usesDisk: always,
    show: async ({ engines, count }) => (await import('./relay.mjs')).showRelay(engines, count),
  },
  browser: { usesDisk: always, show: async ({ count }) => (await import('./browser.mjs')).showBrowser(count) },
  soak: { usesDisk: always, show: ({ engines, flow }) => showSoak(engines, flow) },
};
