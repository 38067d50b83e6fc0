// What a broker writes and keeps on disk, in runs that pass many segments.
import { existsSync, readFileSync } from 'node:fs';
import { inOwnProcess } from './cell.mjs';
import { folderSize, withFolder } from './disk.mjs';
import { SIDES } from './sides.mjs';
import { drain, fill, PERSISTENT, SIZE, secondsOf } from './stored.mjs';
import { grouped, megabytes, printTable } from './table.mjs';
import { holds } from './wide/workloads.mjs';
import { durable } from './workloads.mjs';

const COUNTERS = '/proc/self/io';
/** Milliseconds between looks at the folder's size, and between the slow queue's messages. */
const TICK = 20;
const NOTE = Buffer.alloc(100);

async function fillAndDrain(connection, { count }) {
  await fill(connection, ['backlog'], count);
  await drain(connection, 'backlog', count);
}

/** The slow queue has no consumer, so a little of every segment stays live. Its bytes are too few to count. */
async function slowBesideBusy(connection, { count, size }) {
  const channel = await connection.createChannel();
  await channel.assertQueue('slow');
  let notes = 0;
  const sending = setInterval(() => {
    channel.sendToQueue('slow', NOTE, PERSISTENT);
    notes++;
  }, TICK);
  await durable(connection, { count, size, ahead: 200 });
  clearInterval(sending);
  await holds(channel, 'slow', notes);
}

export const WRITES = {
  'writes-durable': { play: durable, count: 4_000_000, size: SIZE, type: 'quorum' },
  'writes-backlog': { play: fillAndDrain, count: 4_000_000, size: SIZE },
  'writes-slow-queue': { play: slowBesideBusy, count: 125_000, size: 16_384 },
};

/** The bytes that all threads of this process have passed to `write` calls. Only Linux says. */
const bytesWritten = () => (existsSync(COUNTERS) ? Number(/wchar: (\d+)/.exec(readFileSync(COUNTERS))[1]) : Number.NaN);

export async function measure({ name, side, folder, count }) {
  const row = WRITES[name];
  const broker = await SIDES[side]({ folder });
  const connection = await broker.connect();
  const before = bytesWritten();
  const sizes = [];
  const sampling = setInterval(() => sizes.push(folderSize(folder)), TICK);
  const seconds = await secondsOf(() => row.play(connection, { ...row, count }));
  // Work that was put off counts too.
  await broker.idle();
  await broker.close();
  clearInterval(sampling);
  const last = folderSize(folder);
  return { seconds, written: bytesWritten() - before, most: Math.max(last, ...sizes), last };
}

export async function showWrites(names, engines, asked) {
  const lines = [];
  for (const name of names) {
    const count = asked ?? WRITES[name].count;
    const published = count * WRITES[name].size;
    for (const side of engines) {
      console.error(`${name} on ${side}`);
      const found = await withFolder((folder) => inOwnProcess(import.meta.url, { name, side, folder, count }));
      const each = found.written ? (found.written / published).toFixed(2) : '-';
      const sizes = [found.most, found.last].map(megabytes);
      lines.push([name, side, grouped(count / found.seconds), megabytes(published), each, ...sizes]);
    }
  }
  printTable(
    'Bytes written for each byte of the bodies published',
    ['Workload', 'Engine', 'A second', 'Published MB', 'Written for each byte', 'Most disk MB', 'Final disk MB'],
    lines,
  );
}
