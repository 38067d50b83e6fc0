// Delays that all fall due at once. With scattered deadlines, they leave in another order than they were stored in.
import { JumpingClock } from '../tests/support/backlog.mjs';
import { inOwnProcess } from './cell.mjs';
import { withFolder } from './disk.mjs';
import { SIDES } from './sides.mjs';
import { drain, fillDelayed, HOUR, SIZE, scattered, secondsOf } from './stored.mjs';
import { grouped, printTable, underOrNot } from './table.mjs';
import { median } from './wide/play.mjs';
import { holds } from './wide/workloads.mjs';

const QUEUE = 'due';
const ROUNDS = 3;
const TARGET = 3;
const DELAYS = { equal: () => HOUR, scattered };

/** Seconds until all are in their queue, and until all are delivered: a release may leave its reads to the drain. */
export async function measure({ name, side, folder, count }) {
  // A `ManualClock` would stop at each deadline.
  const clock = new JumpingClock();
  const broker = await SIDES[side]({ folder, clock });
  const connection = await broker.connect();
  const channel = await connection.createChannel();
  await fillDelayed(connection, QUEUE, count, DELAYS[name]);
  await holds(channel, QUEUE, 0);
  await broker.idle();
  const released = await secondsOf(async () => {
    clock.jump(2 * HOUR);
    await broker.idle();
    await holds(channel, QUEUE, count);
  });
  const delivered = released + (await secondsOf(() => drain(connection, QUEUE, count)));
  await broker.close();
  return { released, delivered };
}

export async function showRelease(engines, count = 1_000_000) {
  const lines = [];
  for (const side of engines) {
    const runs = { equal: [], scattered: [] };
    for (let round = 0; round < ROUNDS; round++) {
      for (const name of Object.keys(DELAYS)) {
        console.error(`release of ${name} delays on ${side}`);
        runs[name].push(await withFolder((folder) => inOwnProcess(import.meta.url, { name, side, folder, count })));
      }
    }
    for (const until of ['released', 'delivered']) {
      const times = Object.values(runs).map((each) => median(each.map((run) => run[until])));
      lines.push([until, side, ...times.map((time) => time.toFixed(2)), underOrNot(times[1] / times[0], TARGET)]);
    }
  }
  printTable(
    `Seconds for ${grouped(count)} delayed ${SIZE}-byte messages that are due at once, the median of ${ROUNDS} runs`,
    ['Until all are', 'Engine', 'Equal delays', 'Scattered', `Ratio, under ${TARGET}`],
    lines,
  );
}
