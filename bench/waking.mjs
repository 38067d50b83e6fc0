// A Durable Object in workerd wakes with a small backlog, and with one a hundred times as large.
import assert from 'node:assert/strict';
import { Edge } from '../tests/edge/edge.mjs';
import { withFolder } from './disk.mjs';
import { secondsOf } from './stored.mjs';
import { grouped, megabytes, printTable } from './table.mjs';
import { median } from './wide/play.mjs';

const SIZE = 1000;
const LARGE = 500_000;
const WAKINGS = 7;
/** Messages in one request. */
const BATCH = 10_000;
const queue = 'backlog';

/** Milliseconds for the request that wakes the object and takes one message, in a new workerd. */
async function wake(edge, object) {
  await edge.kill();
  await edge.start();
  // Another object first, so that loading the engine does not count as waking.
  await edge.call('empty', 'queues');
  // A kill may undo the last ack, so any of the first few messages is right.
  const take = async () => assert.ok((await edge.call(object, 'drain', { queue, count: 1 }))[0] < WAKINGS);
  return 1000 * (await secondsOf(take));
}

/** The objects take turns, so that drift cancels. */
async function measureWakings(edge, objects) {
  for (const { name, count } of objects) {
    for (let from = 0; from < count; from += BATCH) {
      await edge.call(name, 'publish', { queue, from, count: Math.min(BATCH, count - from), size: SIZE });
    }
  }
  for (let round = 0; round < WAKINGS; round++) {
    for (const { name, times } of objects) times.push(await wake(edge, name));
  }
}

export async function showWaking(engines, most = LARGE) {
  if (!engines.includes('wasm')) return console.error('waking is left out: workerd runs only the wasm engine.');
  console.error('waking on wasm');
  // An object's database is limited, so `--count` can only make this smaller.
  const large = Math.min(most, LARGE);
  const objects = Object.entries({ small: large / 100, large }).map(([name, count]) => ({
    name,
    count: Math.max(Math.ceil(count), WAKINGS),
    times: [],
  }));
  await withFolder(async (folder) => {
    const edge = new Edge();
    try {
      await edge.start({ folder });
      await measureWakings(edge, objects);
    } finally {
      await edge.remove();
    }
  });
  printTable(
    `A Durable Object wakes and delivers the first of its ${grouped(SIZE)}-byte messages, the median of ${WAKINGS}`,
    ['Waiting MB', 'Milliseconds', 'Ratio'],
    objects.map(({ count, times }) => [
      megabytes(count * SIZE),
      median(times).toFixed(1),
      (median(times) / median(objects[0].times)).toFixed(2),
    ]),
  );
}
