// Memory and opening time with a small backlog and a large one. Each fill and each opening has a process of its own.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { inOwnProcess } from './cell.mjs';
import { folderSize, withFolder } from './disk.mjs';
import { SIDES } from './sides.mjs';
import { PERSISTENT, publishAll, scattered, secondsOf } from './stored.mjs';
import { grouped, megabytes, printTable, underOrNot } from './table.mjs';
import { median } from './wide/play.mjs';
import { body } from './workloads.mjs';

const SIZE = 16;
const QUEUE = 'backlog';
const SMALL = 1_000_000;
const OPENINGS = 5;
const PATIENCE = 1_800_000;
const TARGET = { moreMB: 32, mostMB: 160, times: 2, milliseconds: 50 };

const USUAL = { large: 10_000_000, queues: [QUEUE], propertiesOf: () => PERSISTENT };

/** In each, message 0 outlasts a restart and is the first to be delivered. */
export const BACKLOGS = {
  stored: { ...USUAL, large: 100_000_000 },
  'stored-priorities': {
    ...USUAL,
    options: { maxPriority: 9 },
    propertiesOf: (n) => ({ persistent: true, priority: 9 - (n % 10) }),
  },
  'stored-ttl': { ...USUAL, propertiesOf: (n) => ({ persistent: true, expiration: String(scattered(n)) }) },
  'stored-fanout': { ...USUAL, exchange: 'amq.fanout', queues: [QUEUE, 'second', 'third', 'fourth'] },
  'stored-transient': { ...USUAL, propertiesOf: (n) => ({ persistent: n === 0 }), survivors: 1 },
};

async function settledRss(broker) {
  await broker.idle();
  globalThis.gc();
  return process.memoryUsage.rss();
}

async function expectWaiting(broker, { name }, least) {
  const depths = (await broker.queues()).map(({ ready, unacked }) => ready + unacked);
  assert.equal(depths.filter((depth) => depth >= least).length, BACKLOGS[name].queues.length);
}

const STEPS = {
  /** Tops the backlog up to `count`. A process that is to be killed sends `extra` more, and goes on sending. */
  async fill(open, job) {
    const { queues, options, exchange = '', propertiesOf } = BACKLOGS[job.name];
    const broker = await open();
    const connection = await broker.connect();
    const channel = await connection.on('blocked', (why) => console.error(`Blocked: ${why}`)).createChannel();
    for (const queue of queues) {
      await channel.assertQueue(queue, options);
      if (exchange) await channel.bindQueue(queue, exchange, '');
    }
    let next = (await channel.checkQueue(QUEUE)).messageCount;
    const send = (publisher) => publisher.publish(exchange, QUEUE, body(next, SIZE), propertiesOf(next++));
    const seconds = await secondsOf(() => publishAll(connection, job.count - next, send));
    await expectWaiting(broker, job, job.count);
    if (job.isKilled) {
      return new Promise((resolve) => {
        publishAll(connection, Infinity, (publisher, n) => {
          if (n === job.extra) resolve({});
          return send(publisher);
        });
      });
    }
    const rss = await settledRss(broker);
    await broker.close();
    return { seconds, rss, peak: process.resourceUsage().maxRSS * 1024, disk: folderSize(job.store) };
  },

  /** The delivery is not acked, so that every opening finds the same first message. */
  async reopen(open, job) {
    const start = performance.now();
    const broker = await open();
    const channel = await (await broker.connect()).createChannel();
    await channel.prefetch(1);
    const first = await new Promise((resolve) => channel.consume(QUEUE, resolve));
    const milliseconds = performance.now() - start;
    assert.deepEqual(first.content, body(0, SIZE));
    await expectWaiting(broker, job, BACKLOGS[job.name].survivors ?? job.count);
    const rss = await settledRss(broker);
    await broker.close();
    return { milliseconds, rss };
  },
};

export async function measure(job) {
  // An empty store first, so that loading the engine does not count as opening.
  await (await SIDES[job.side]({ folder: job.empty })).close();
  return STEPS[job.step](() => SIDES[job.side]({ folder: job.store }), job);
}

/** Each opening follows a fill of its own, since an opening repairs a crash and discards what was transient. */
async function measureSize(job, small) {
  const run = (step, more) =>
    inOwnProcess(import.meta.url, { ...job, step, ...more }, { execArgv: ['--expose-gc'], timeout: PATIENCE });
  const [fills, closed, killed] = [[], [], []];
  for (let round = 1; round <= OPENINGS; round++) {
    fills.push(await run('fill'));
    closed.push(await run('reopen'));
  }
  for (let round = 1; round <= OPENINGS; round++) {
    // The kills come at different distances from the start, because recovery depends on what was written last.
    await run('fill', { isKilled: true, extra: Math.ceil((round * small) / 16) });
    killed.push(await run('reopen'));
  }
  const times = [closed, killed].map((openings) => openings.map(({ milliseconds }) => milliseconds));
  const [afterClose, afterKill] = times.map((each) => each.map(Math.round).join(' '));
  console.error(`${job.name} on ${job.side}, ${grouped(job.count)}: closed ${afterClose} ms, killed ${afterKill} ms`);
  return { ...fills[0], rss: [fills[0].rss, median(closed.map(({ rss }) => rss))], times: times.map(median) };
}

const compared = (small, large) => [
  ...large.rss.map((rss, place) => underOrNot((rss - small.rss[place]) / 1e6, TARGET.moreMB)),
  underOrNot(Math.max(...large.rss) / 1e6, TARGET.mostMB),
  ...large.times.map((time, place) => underOrNot(time / small.times[place], TARGET.times)),
];

export async function showBacklogOnDisk(names, engines, largest) {
  const [lines, comparisons] = [[], []];
  for (const name of names) {
    const large = largest ?? BACKLOGS[name].large;
    const small = Math.min(SMALL, Math.ceil(large / 10));
    for (const side of engines) {
      const both = [];
      for (const count of [small, large]) {
        const found = await withFolder((folder) =>
          measureSize({ name, side, count, store: join(folder, 'store'), empty: join(folder, 'empty') }, small),
        );
        const sizes = [found.disk, found.peak, ...found.rss].map(megabytes);
        const times = found.times.map((time) => underOrNot(time, TARGET.milliseconds));
        lines.push([name, side, grouped(count), grouped(count / found.seconds), ...sizes, ...times]);
        both.push(found);
      }
      comparisons.push([name, side, ...compared(...both)]);
    }
  }
  const sizes = ['Disk MB', 'Peak RSS MB', 'Filled RSS MB', 'Reopened RSS MB'];
  const ends = ['Closed', 'Killed'];
  const times = ends.map((end) => `${end} ms, under ${TARGET.milliseconds}`);
  printTable(
    `Backlogs of ${SIZE}-byte messages. Times are from opening to the first delivery, the median of ${OPENINGS}`,
    ['Backlog', 'Engine', 'Messages', 'Filled a second', ...sizes, ...times],
    lines,
  );
  const growths = ['Filled', 'Reopened'].map((state) => `${state} MB more, under ${TARGET.moreMB}`);
  const ratios = ends.map((end) => `${end} ratio, under ${TARGET.times}`);
  printTable(
    'The large backlog against the small one',
    ['Backlog', 'Engine', ...growths, `RSS MB, under ${TARGET.mostMB}`, ...ratios],
    comparisons,
  );
}
