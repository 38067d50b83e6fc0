// A steady flow past one old unacked message. Memory and disk use should stay flat.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { inOwnProcess } from './cell.mjs';
import { folderSize, withFolder } from './disk.mjs';
import { SIDES } from './sides.mjs';
import { grouped, megabytes, printTable } from './table.mjs';
import { body } from './workloads.mjs';

const SIZE = 700;
const QUEUE = 'soak';
const MINUTE = 60_000;
/** Milliseconds between bursts. */
const TICK = 10;
const OLD = Buffer.from('never acked');

/** Holds the queue's first message for ever, and acks the rest, which must come in order. */
async function startConsumer(connection) {
  const channel = await connection.createChannel();
  const consumer = { received: 0 };
  await channel.prefetch(200);
  await channel.consume(QUEUE, (message) => {
    if (message.content.equals(OLD)) return;
    assert.equal(message.content.readUInt32LE(0), consumer.received++ % 2 ** 32);
    channel.ack(message);
  });
  return consumer;
}

export async function measure({ side, folder, minutes, rate }) {
  const broker = await SIDES[side]({ folder });
  const connection = await broker.connect();
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(QUEUE, { durable: true });
  channel.sendToQueue(QUEUE, OLD, { persistent: true });
  const consumer = await startConsumer(connection);

  const start = performance.now();
  const elapsed = () => performance.now() - start;
  const lines = [];
  let sent = 0;
  for (let minute = 0; minute < minutes; minute++) {
    const end = Math.min(minute + 1, minutes);
    const before = { time: elapsed(), received: consumer.received };
    const disk = { now: 0, most: 0 };
    while (elapsed() < end * MINUTE) {
      // At most a second's worth, so that a rate that is out of reach still gets its report.
      const due = Math.min((elapsed() / 1000) * rate, sent + rate);
      while (sent < due) {
        if (!channel.sendToQueue(QUEUE, body(sent++ % 2 ** 32, SIZE), { persistent: true }))
          await once(channel, 'drain');
      }
      await sleep(TICK);
      disk.now = folderSize(folder);
      disk.most = Math.max(disk.most, disk.now);
    }
    const reached = grouped(((consumer.received - before.received) * 1000) / (elapsed() - before.time));
    const [rss, now, most] = [process.memoryUsage.rss(), disk.now, disk.most].map(megabytes);
    console.error(`minute ${end} on ${side}: ${reached} a second, RSS ${rss} MB, disk ${now} MB (at most ${most})`);
    lines.push([String(end), side, reached, rss, now, most]);
  }

  await channel.waitForConfirms();
  await broker.idle();
  assert.equal(consumer.received, sent);
  assert.deepEqual(
    (await broker.unacked(QUEUE)).map(({ content }) => content),
    [OLD],
  );
  await broker.close();
  return lines;
}

export async function showSoak(engines, { minutes = 10, rate = 20_000 }) {
  const lines = [];
  for (const side of engines) {
    const job = { name: 'soak', side, minutes, rate };
    const timeout = Math.ceil(minutes + 5) * MINUTE;
    lines.push(...(await withFolder((folder) => inOwnProcess(import.meta.url, { ...job, folder }, { timeout }))));
  }
  printTable(
    `${grouped(rate)} persistent ${SIZE}-byte messages a second, with one left unacked`,
    ['Minute', 'Engine', 'A second', 'RSS MB', 'Disk MB', 'Most disk MB'],
    lines,
  );
}
