// A busy durable queue's rate alone, and beside neighbours that only wait. Each run has a process and a folder.
import { inOwnProcess } from './cell.mjs';
import { withFolder } from './disk.mjs';
import { SIDES } from './sides.mjs';
import { drain, fill, fillDelayed, SIZE, scattered, secondsOf } from './stored.mjs';
import { grouped, printTable, verdict } from './table.mjs';
import { median } from './wide/play.mjs';
import { durable } from './workloads.mjs';

const ROUNDS = 5;
const TARGET = 0.7;

/** Each queue has a consumer that holds one message, so that each has a reason to read ahead. */
async function thousandQueues(connection, count) {
  const queues = Array.from({ length: 1000 }, (_, n) => `tenant-${n}`);
  await fill(connection, queues, count);
  const channel = await connection.createChannel();
  await channel.prefetch(1);
  await Promise.all(queues.map((queue) => channel.consume(queue, () => {})));
}

export const NEIGHBOURS = {
  'beside-backlog': (connection, count) => fill(connection, ['deep'], 4 * count),
  'beside-transient': (connection, count) => fill(connection, ['flood'], count, { persistent: false }),
  'beside-queues': thousandQueues,
  'beside-delays': (connection, count) => fillDelayed(connection, 'due', count, scattered),
};

/** Messages a second in the `durable` workload, and in draining a backlog from the disk. */
export async function measure({ name, side, folder, count }) {
  // The backlog is left by an earlier broker, so that none of it is in the cache.
  const earlier = await SIDES[side]({ folder });
  await fill(await earlier.connect(), ['busy'], count);
  await earlier.close();

  const broker = await SIDES[side]({ folder });
  const connection = await broker.connect();
  await NEIGHBOURS[name]?.(await broker.connect(), count);
  await durable(connection, { count: Math.ceil(count / 4) });
  const flowing = (await durable(connection, { count })).seconds;
  const draining = await secondsOf(() => drain(connection, 'busy', count));
  await broker.close();
  return [count / flowing, count / draining];
}

export async function showNeighbours(names, engines, count = 1_000_000) {
  const lines = [];
  for (const side of engines) {
    const runs = Object.fromEntries(['alone', ...names].map((name) => [name, []]));
    const order = Object.keys(runs);
    // A ratio is taken within a round, and every other round runs backwards, so that drift cancels.
    for (let round = 0; round < ROUNDS; round++) {
      for (const name of round % 2 ? order.toReversed() : order) {
        const rates = await withFolder((folder) => inOwnProcess(import.meta.url, { name, side, folder, count }));
        console.error(`${name} on ${side}: ${rates.map(grouped).join(' and ')}`);
        runs[name].push(rates);
      }
    }
    for (const name of order) {
      const figures = [0, 1].flatMap((place) => {
        const rates = runs[name].map((run) => run[place]);
        const ratio = median(rates.map((rate, round) => rate / runs.alone[round][place]));
        return [grouped(median(rates)), name === 'alone' ? '-' : verdict(ratio, TARGET)];
      });
      lines.push([name, side, ...figures]);
    }
  }
  printTable(
    `Messages a second through a busy queue, the median of ${ROUNDS} runs of ${grouped(count)} of ${SIZE} bytes`,
    ['Busy queue', 'Engine', ...['Flowing', 'Draining'].flatMap((rate) => [rate, `Ratio, at least ${TARGET}`])],
    lines,
  );
}
