// What many connections cost `leveret serve`, and what one flooding publisher costs a quiet client.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { grouped, megabytes, printTable } from './table.mjs';
import { startWire } from './wire-process.mjs';

const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
const TARGET = { connections: 1000, bytes: 128e6 };
const ROUND_TRIPS = 1000;
const PAUSE_MS = 2;
/** It lasts until it is stopped. */
const FLOOD = { count: 4e9, ahead: 100_000 };

export async function showCrowd(engines, count = TARGET.connections) {
  const [sizes, delays] = [[], []];
  for (const engine of engines) {
    console.error(`crowd on ${engine}`);
    const { empty, full, alone, flooded } = await withServer(engine, (server) => measure(server, count));
    const verdict = count !== TARGET.connections ? '-' : full <= TARGET.bytes ? 'met' : 'missed';
    sizes.push([engine, megabytes(empty), megabytes(full), grouped((full - empty) / count), verdict]);
    delays.push([`${engine}, alone`, ...percentiles(alone)], [`${engine}, beside a flood`, ...percentiles(flooded)]);
  }
  const header = ['Engine', 'Empty RSS MB', 'Full RSS MB', 'Bytes a connection', `Under ${TARGET.bytes / 1e6} MB`];
  printTable(`${grouped(count)} connections, each with a channel, a queue and a consumer`, header, sizes);
  printTable('Milliseconds from a publish to its delivery', ['Quiet client', 'Median', '99%', 'Worst'], delays);
}

async function withServer(engine, use) {
  const args = [CLI, 'serve', '--data', 'memory:', '--port', '0', '--no-http', '--engine', engine, '--json'];
  const server = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(server, 'exit');
  const failure = ended.then(([code, signal]) => Promise.reject(new Error(`The server ended with ${signal ?? code}`)));
  try {
    return await Promise.race([failure, once(server.stdout, 'data').then(([ready]) => use(JSON.parse(ready)))]);
  } finally {
    server.kill();
    await ended;
  }
}

async function measure({ amqp: url, port, pid }, count) {
  const amqp = await import('amqplib');
  const residentBytes = () => 1024 * Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)]));
  const empty = residentBytes();
  const crowd = [];
  while (crowd.length < count) crowd.push(await join(await amqp.connect(url, { noDelay: true })));
  for (const member of crowd) await member.roundTrip();
  const full = residentBytes();

  const alone = await sample(crowd[0]);
  const flood = startWire(port, FLOOD);
  const floodEnded = flood.then(() => Promise.reject(new Error('The flood ended too early')));
  try {
    const underWay = untilInUse(crowd[0].connection, `wire.${flood.child.pid}`);
    const flooded = await Promise.race([floodEnded, underWay.then(() => sample(crowd[0]))]);
    return { empty, full, alone, flooded };
  } finally {
    flood.child.kill();
  }
}

async function join(connection) {
  const channel = await connection.createChannel();
  const { queue } = await channel.assertQueue('', { exclusive: true });
  let arrived;
  await channel.consume(queue, (message) => {
    channel.ack(message);
    arrived();
  });
  const roundTrip = () =>
    new Promise((resolve) => {
      arrived = resolve;
      channel.sendToQueue(queue, Buffer.alloc(256));
    });
  return { connection, roundTrip };
}

async function untilInUse(connection, queue) {
  const channel = await connection.createChannel();
  const options = { arguments: { 'x-queue-type': 'classic' } };
  while ((await channel.assertQueue(queue, options)).messageCount === 0) await sleep(10);
}

async function sample({ roundTrip }) {
  const times = [];
  while (times.length < ROUND_TRIPS) {
    await sleep(PAUSE_MS);
    const start = performance.now();
    await roundTrip();
    times.push(performance.now() - start);
  }
  return times;
}

function percentiles(times) {
  const sorted = times.toSorted((a, b) => a - b);
  return [0.5, 0.99, 1].map((share) => sorted[Math.ceil(share * sorted.length) - 1].toFixed(2));
}
