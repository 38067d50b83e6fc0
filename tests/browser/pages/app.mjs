// An application with one durable queue. Each body starts with its message's name.
import { connect } from 'leveret';

const QUEUE = 'jobs';
const PATIENCE = 60_000;
const seen = { confirmed: [], nacked: [], lost: [], delivered: [], redelivered: [], events: [] };
let connection;
let publisher;
let lastName = 0;
let isStreaming = false;

const nameOf = ({ content }) => content.toString('utf8', 0, 32).split(' ')[0];
const pause = () => new Promise((resolve) => setTimeout(resolve, 10));

async function channelOn(model) {
  const channel = await model.createConfirmChannel();
  channel.on('error', () => {});
  await channel.assertQueue(QUEUE, { durable: true });
  return channel;
}

async function consumeOn(model, { acks, prefetch }) {
  const channel = await channelOn(model);
  await channel.prefetch(prefetch);
  await channel.consume(QUEUE, (message) => {
    seen.delivered.push(nameOf(message));
    if (message.fields.redelivered) seen.redelivered.push(nameOf(message));
    if (acks) channel.ack(message);
  });
}

/** With `consumer`, which is `{ acks, prefetch }`, it consumes on each connection that it gets. */
export async function start(location, { recovery = false, consumer } = {}) {
  async function setup(model) {
    publisher = await channelOn(model);
    if (consumer) await consumeOn(model, consumer);
  }
  connection = await connect(location, recovery ? { recovery: { setup } } : {});
  for (const event of ['connect', 'disconnect', 'blocked', 'unblocked', 'close', 'error'])
    connection.on(event, () => seen.events.push(event));
  if (!recovery) await setup(connection);
}

/** Rejects if a connect does. */
export async function comeAndGo(location, rounds) {
  for (let round = 0; round < rounds; round++) {
    const model = (await connect(location)).on('error', () => {});
    // The owner may leave at any moment.
    await channelOn(model).catch(() => {});
    await Promise.race([model.close().catch(() => {}), pause()]);
  }
}

export const stop = () => connection.close();

/** On a connection of its own, since a blocked one is not read. */
export async function consume(location) {
  await consumeOn(await connect(location), { acks: true, prefetch: 100 });
}

/** Random bytes after the name, which the browser cannot compress. */
function bodyOf(name, size) {
  const body = new Uint8Array(size);
  for (let at = 0; at < size; at += 65536) crypto.getRandomValues(body.subarray(at, at + 65536));
  new TextEncoder().encodeInto(`${name} `, body);
  return body;
}

function publishOne(prefix, size) {
  const name = `${prefix}${++lastName}`;
  return new Promise((resolve) => {
    const record = (error) => {
      const outcome = !error ? 'confirmed' : /nack/.test(error.message) ? 'nacked' : 'lost';
      seen[outcome].push(name);
      resolve(outcome);
    };
    try {
      publisher.sendToQueue(QUEUE, bodyOf(name, size), { persistent: true }, record);
    } catch (error) {
      record(error);
    }
  });
}

/** Resolves to what became of each message. */
export function publish(prefix, count, size = 64) {
  return Promise.all(Array.from({ length: count }, () => publishOne(prefix, size)));
}

/** Publishes in rounds until `endStream`. */
export function stream(prefix, count, size) {
  isStreaming = true;
  (async () => {
    while (isStreaming) if ((await publish(prefix, count, size)).at(-1) !== 'confirmed') await pause();
  })();
}

export function endStream() {
  isStreaming = false;
}

export const report = () => seen;

async function until(isDone, what) {
  const deadline = performance.now() + PATIENCE;
  while (!isDone()) {
    if (performance.now() > deadline) {
      const counts = Object.entries(seen).map(([list, { length }]) => `${length} ${list}`);
      throw new Error(`Gave up waiting for ${what}, with ${counts.join(', ')}: ${seen.events}`);
    }
    await pause();
  }
  return seen;
}

/** Resolves to the report once one of its lists has `count` entries. */
export function untilCount(list, count) {
  return until(() => seen[list].length >= count, `${count} ${list}`);
}

/** Resolves to the report once one of its lists has all of `entries`. */
export function untilHas(list, entries) {
  return until(() => new Set(entries).isSubsetOf(new Set(seen[list])), `${list} to have ${entries.slice(-3)}`);
}

/** Empties the queue, and resolves to the names that were in it. */
export async function takeAll() {
  const { messageCount } = await publisher.checkQueue(QUEUE);
  const before = seen.delivered.length;
  await consumeOn(connection, { acks: true, prefetch: 0 });
  return (await untilCount('delivered', before + messageCount)).delivered.slice(before);
}

/** Takes the owner's lock by force, and lets it go for the next `connect`. */
export function stealLock(store) {
  return navigator.locks.request(`leveret:${store}`, { steal: true }, () => {});
}

/** Publishes, and before the broker's next turn stops this tab's thread until `url` answers. */
export function publishAndHang(prefix, url) {
  const outcomes = publish(prefix, 1);
  const request = new XMLHttpRequest();
  request.open('GET', url, false);
  request.send();
  return outcomes;
}
