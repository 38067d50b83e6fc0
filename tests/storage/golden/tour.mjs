// Puts a golden store to use and notes what it finds, for expected.mjs to judge. It also runs in a browser and in workerd.
import { Broker, Buffer } from 'leveret';
import { ManualClock } from 'leveret/testing';
import { BACKLOG } from './inputs.mjs';

/** A second after the stores were made. */
export const NOW = Date.UTC(2030, 0) + 1000;
export const TAKEN = 10;
export const ADDED = 40;

/** An exchange, a routing key and headers for each way into the queue `routed`. */
export const ROUTES = [
  ['direct', 'key'],
  ['amq.direct', 'built-in'],
  ['topic', 'order.new.paid'],
  ['topic', 'to.inner'],
  ['headers', '', { colour: 'red' }],
  ['first-choice', 'unmatched'],
  ['by-policy', 'unmatched'],
];
const DEAD_ENDS = [
  ['direct', 'unbound'],
  ['headers', '', { colour: 'blue' }],
];

/** Puts segments into an empty storage through its own `write`. Their bytes can be in base64. */
export async function load(storage, segments) {
  await storage.open({ create: true });
  for (const [id, bytes] of segments) await storage.write(id, 0, Buffer.from(bytes, 'base64'));
  await storage.close();
}

/** Runs `work` with a broker and a confirm channel, and closes them. */
export async function visit(location, options, work) {
  const clock = new ManualClock(NOW);
  const broker = await Broker.open(location, { clock, ...options });
  try {
    broker.on('hint', () => {}).on('error', () => {});
    // What follows an opening could make a storage fail before the connection has its listener.
    await broker.idle();
    const connection = (await broker.connect()).on('error', () => {});
    const channel = (await connection.createConfirmChannel()).on('error', () => {});
    return await work({ broker, channel, clock });
  } finally {
    await broker.close();
  }
}

/** All that a broker shows without being changed. */
export async function look(broker) {
  await broker.idle();
  const queues = {};
  for (const { name, vhost } of await broker.queues()) {
    const messages = await broker.peek(name, { vhost });
    queues[name] = messages.map(({ content, fields, ...rest }) => ({ body: `${content}`, ...fields, ...rest }));
  }
  const { delayed } = await broker.stats();
  // JSON drops the properties that are undefined.
  return JSON.parse(JSON.stringify({ definitions: await broker.exportDefinitions(), queues, delayed }));
}

async function makeTraffic(channel) {
  for (const [exchange, key, headers] of [...ROUTES, ...DEAD_ENDS]) {
    channel.publish(exchange, key, Buffer.from(`${exchange} ${key}`), { persistent: true, headers });
  }
  for (let taken = 0; taken < TAKEN; taken++) channel.ack(await channel.get('backlog'));
  // On small segments, this much garbage has the old messages moved.
  await channel.assertQueue('garbage');
  for (let added = 1; added <= ADDED; added++) {
    channel.sendToQueue('backlog', Buffer.from(String(BACKLOG + added)), { persistent: true });
    channel.sendToQueue('garbage', Buffer.alloc(4000), { persistent: true });
    channel.ack(await channel.get('garbage'));
  }
  await channel.deleteQueue('garbage');
}

/** Lets the deadlines pass and takes every message, which shows what `peek` does not. */
async function useUp({ broker, channel, clock }) {
  channel.reject(await channel.get('copied'), false);
  const arrivals = [];
  for (const time of [29_999, 30_000, 59_999, 60_000, 89_999, 90_000, 119_999, 120_000]) {
    const ready = async (queue) => (await channel.checkQueue(queue)).messageCount;
    const before = [await ready('routed'), await ready('dead')];
    await clock.advance(NOW - 1000 + time - clock.now());
    if ((await ready('routed')) > before[0]) arrivals.push(`routed at ${time}`);
    if ((await ready('dead')) > before[1]) arrivals.push(`dead at ${time}`);
  }
  const [bodies, counts] = [{}, {}];
  for (const { name, vhost } of await broker.queues()) {
    const taker = await (await broker.connect({ vhost })).createChannel();
    bodies[name] = [];
    for (let message = await taker.get(name); message; message = await taker.get(name)) {
      bodies[name].push(`${message.content}`);
      const count = message.properties.headers?.['x-delivery-count'];
      if (count) counts[message.content] = count;
      taker.ack(message);
    }
  }
  return { arrivals, bodies, counts };
}

/** Opens a store three times: for new traffic, to empty it, and to see that it stays empty. */
export async function tour(location, options) {
  const notes = {};
  await visit(location, options, async ({ broker, channel }) => {
    notes.first = { recovered: broker.recovered, ...(await look(broker)) };
    await makeTraffic(channel);
  });
  await visit(location, options, async (opened) => {
    notes.second = { recovered: opened.broker.recovered, ...(await look(opened.broker)) };
    notes.usedUp = await useUp(opened);
  });
  notes.last = await visit(location, options, ({ broker }) => look(broker));
  return notes;
}
