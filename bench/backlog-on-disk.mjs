// A backlog larger than memory: fill and close, reopen, drain. Each phase has a process of its own.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { join } from 'node:path';
import { inOwnProcess } from './cell.mjs';
import { folderSize, withFolder } from './disk.mjs';
import { SIDES } from './sides.mjs';
import { grouped, megabytes, printTable } from './table.mjs';
import { body } from './workloads.mjs';

const SIZE = 700;
const QUEUE = 'backlog';

/** Each resolves to the number of messages that it leaves waiting. */
const PHASES = {
  async fill(connection, count) {
    const channel = await connection.createConfirmChannel();
    await channel.assertQueue(QUEUE, { durable: true });
    for (let n = 0; n < count; n++) {
      if (!channel.sendToQueue(QUEUE, body(n, SIZE), { persistent: true })) await once(channel, 'drain');
    }
    await channel.waitForConfirms();
    return count;
  },

  reopen: async (_, count) => count,

  async drain(connection, count) {
    const channel = await connection.createChannel();
    await channel.prefetch(200);
    let received = 0;
    await new Promise((resolve, reject) => {
      channel.consume(QUEUE, (message) => {
        const { content } = message;
        if (content.length !== SIZE || content.readUInt32LE(0) !== received)
          reject(new Error(`bad message ${received}`));
        channel.ack(message);
        if (++received === count) resolve();
      });
    });
    return 0;
  },
};

async function timed(act) {
  const start = performance.now();
  return [await act(), (performance.now() - start) / 1000];
}

function settledRss() {
  globalThis.gc();
  return process.memoryUsage.rss();
}

export async function measure({ name, side, folder, count }) {
  // An empty store first, so that loading the engine counts neither as reopening nor as the messages' memory.
  await (await SIDES[side]({ folder: join(folder, 'empty') })).close();
  const baseline = settledRss();
  const store = join(folder, 'store');

  const [broker, open] = await timed(() => SIDES[side]({ folder: store }));
  const [waiting, work] = await timed(async () => PHASES[name](await broker.connect(), count));
  assert.equal((await broker.queues())[0].ready, waiting);
  const growth = settledRss() - baseline;
  const [, close] = await timed(() => broker.close());
  return { open, work, close, waiting, growth, peak: process.resourceUsage().maxRSS * 1024, disk: folderSize(store) };
}

const runPhase = (job) => inOwnProcess(import.meta.url, job, { execArgv: ['--expose-gc'] });

/** Growth in resident size by phase, with a third of the messages. */
async function growthOfAThird(side, count) {
  return withFolder(async (folder) => {
    const growth = {};
    for (const name of ['fill', 'reopen']) growth[name] = (await runPhase({ name, side, folder, count })).growth;
    return growth;
  });
}

export async function showBacklogOnDisk(engines, count = 3_000_000) {
  const lines = [];
  const third = Math.round(count / 3);
  for (const side of engines) {
    const smaller = await growthOfAThird(side, third);
    await withFolder(async (folder) => {
      for (const name of Object.keys(PHASES)) {
        console.error(`${name} on ${side}`);
        const found = await runPhase({ name, side, folder, count });
        const times = [found.open, found.work, found.close].map((seconds) => seconds.toFixed(2));
        const rate = name === 'reopen' ? '-' : grouped(count / found.work);
        const costs = [found.growth / count, (found.growth - smaller[name]) / (count - third)];
        const each = costs.map((bytes) => (found.waiting > 0 ? bytes.toFixed(1) : '-'));
        lines.push([name, side, ...times, rate, megabytes(found.peak), ...each, megabytes(found.disk)]);
      }
    });
  }
  printTable(
    `A backlog of ${grouped(count)} persistent ${SIZE}-byte messages`,
    [
      'Phase',
      'Engine',
      'Open s',
      'Work s',
      'Close s',
      'A second',
      'Peak RSS MB',
      'Mean bytes',
      'Bytes for one more',
      'Disk MB',
    ],
    lines,
  );
}
