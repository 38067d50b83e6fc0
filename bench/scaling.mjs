// Times operations at a tenth of a size and at the whole. One that scanned would take ten times as long.
import assert from 'node:assert/strict';
import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';
import { inOwnProcess } from './cell.mjs';
import { grouped, printTable } from './table.mjs';

const BODY = Buffer.alloc(16);
const REQUEUES = 50_000;

const SCENARIOS = {
  acks: { size: 100_000, of: 'unacked', play: ackOutOfOrder },
  requeues: { size: 1_000_000, of: 'waiting', play: requeueIntoBacklog },
  timers: { size: 100_000, of: 'queues', play: runQueueTimers },
};

async function ackOutOfOrder({ broker, channel, time }, size) {
  const held = await fillAndHold(broker, channel, size, 0);
  await time('ack out of order', size, () => {
    for (const message of held) channel.ack(message);
  });
  assert.equal((await broker.queues())[0].acked, size);
}

async function requeueIntoBacklog({ broker, channel, time }, size) {
  const count = Math.min(size, REQUEUES);
  const held = await fillAndHold(broker, channel, size + count, count);
  await time('requeue out of order', count, () => {
    for (const message of held) channel.nack(message);
  });
  assert.equal((await broker.queues())[0].ready, size + count);
}

/** Every queue has a lease and a message TTL, and no two deadlines are the same. */
async function runQueueTimers({ broker, channel, clock, time }, size) {
  const numbers = shuffled(Array.from({ length: size }, (_, n) => n + 1));
  await time('declare with x-expires', size, async () => {
    for (const n of numbers) await channel.assertQueue(`q${n}`, { messageTtl: n, expires: size + n });
  });
  await time('publish with a TTL', size, () => {
    for (const n of numbers) channel.sendToQueue(`q${n}`, BODY);
  });
  await time('fire a timer', 2 * size, () => clock.advance(2 * size));
  assert.equal((await broker.stats()).dropped.expired, size);
  assert.deepEqual(await broker.queues(), []);
}

/** Fills a queue, and returns the deliveries that a prefetch lets through, shuffled. Their consumer is cancelled. */
async function fillAndHold(broker, channel, count, prefetch) {
  await channel.assertQueue('deep');
  for (let n = 0; n < count; n++) if (!channel.sendToQueue('deep', BODY)) await broker.idle();
  const held = [];
  await channel.prefetch(prefetch);
  const { consumerTag } = await channel.consume('deep', (message) => held.push(message));
  await broker.idle();
  await channel.cancel(consumerTag);
  assert.equal(held.length, prefetch || count);
  return shuffled(held);
}

/** The same order in every run. */
function shuffled(items) {
  let state = 1;
  for (let last = items.length - 1; last > 0; last--) {
    state = (state * 48271) % 2147483647;
    const other = state % (last + 1);
    [items[last], items[other]] = [items[other], items[last]];
  }
  return items;
}

/** Nanoseconds for each of a scenario's operations: the median of three runs after a warm-up. */
export async function measure({ name, side, size }) {
  const samples = {};
  for (let run = 0; run < 4; run++) {
    const clock = new ManualClock();
    const broker = await Broker.open('memory:', { engine: side, clock });
    const channel = await (await broker.connect()).createChannel();
    const time = async (operation, count, act) => {
      const start = performance.now();
      await act();
      await broker.idle();
      samples[operation] = [...(samples[operation] ?? []), ((performance.now() - start) * 1e6) / count];
    };
    await SCENARIOS[name].play({ broker, channel, clock, time }, size);
    await broker.close();
  }
  const median = (times) => times.slice(1).sort((a, b) => a - b)[1];
  return Object.fromEntries(Object.entries(samples).map(([operation, times]) => [operation, median(times)]));
}

export async function showScaling(engines, count) {
  const lines = [];
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    const size = count ?? scenario.size;
    for (const side of engines) {
      console.error(`${name} on ${side}`);
      const tenth = await inOwnProcess(import.meta.url, { name, side, size: Math.ceil(size / 10) });
      const full = await inOwnProcess(import.meta.url, { name, side, size });
      for (const [operation, time] of Object.entries(full)) {
        const figures = [grouped(tenth[operation]), grouped(time), (time / tenth[operation]).toFixed(2)];
        lines.push([operation, side, `${grouped(size)} ${scenario.of}`, ...figures]);
      }
    }
  }
  printTable(
    'Nanoseconds an operation',
    ['Operation', 'Engine', 'Full size', 'At a tenth', 'At full', 'Growth'],
    lines,
  );
}
