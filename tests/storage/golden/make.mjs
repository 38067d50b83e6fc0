// node tests/storage/golden/make.mjs VERSION
// Writes the golden stores of a format. Copy this folder into a built checkout that writes that format, and run it
// there: for version 1 that is commit 9f22b19, whose own make.mjs wrote the folder `v1`.
// Once a release writes a format, never make its stores again.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';
import { numbered, PERSISTENT, persist, QUORUM, range, START } from '../store.mjs';
import { Disk } from './disk.mjs';
import { BACKLOG, EXCHANGE_TYPES, IMPORTED, LARGE, PROPERTIES, WORKER } from './inputs.mjs';
import { folderOf, SPARE, STORES } from './stores.mjs';

/** Small enough that format 2 moves the backlog into pages, and writes transient messages. */
const MEMORY_LIMIT = 32 << 10;
const TO_DEAD = { deadLetterExchange: '', deadLetterRoutingKey: 'dead' };

async function declareTopology(channel, broker) {
  await broker.importDefinitions(IMPORTED);
  await broker.setUser(WORKER.name, 'replaced');
  await broker.setUser(WORKER.name, WORKER.password, WORKER.options);
  await broker.setUser('deleted', 'deleted');
  await broker.deleteUser('deleted');

  await channel.assertQueue('routed');
  for (const type of EXCHANGE_TYPES) await channel.assertExchange(type, type);
  await channel.bindQueue('routed', 'direct', 'key');
  await channel.bindQueue('routed', 'topic', 'order.#');
  await channel.bindQueue('routed', 'headers', '', { 'x-match': 'any', size: 1, colour: 'red' });
  await channel.bindQueue('routed', 'amq.direct', 'built-in');
  await channel.assertExchange('inner', 'fanout', { internal: true, autoDelete: true });
  await channel.bindExchange('inner', 'topic', '*.inner');
  await channel.bindQueue('routed', 'inner', '');
  await channel.assertExchange('first-choice', 'direct', { alternateExchange: 'inner' });
  await channel.assertExchange('by-policy', 'direct');
  await channel.assertExchange('later', 'x-delayed-message', { arguments: { 'x-delayed-type': 'direct' } });
  await channel.bindQueue('routed', 'later', 'key');
  await channel.assertQueue('dead');

  await channel.bindQueue('routed', 'direct', 'unbound');
  await channel.unbindQueue('routed', 'direct', 'unbound');
  await channel.assertExchange('deleted', 'fanout');
  await channel.bindQueue('routed', 'deleted', '');
  await channel.deleteExchange('deleted');
  await channel.assertExchange('not-durable', 'fanout', { durable: false });
  await channel.bindQueue('routed', 'not-durable', '');
  await channel.assertQueue('exclusive', { exclusive: true });
}

/** Format 1 marks the messages that lived through a crash, and their dead letters. */
async function publishBeforeCrash(channel) {
  await channel.assertQueue('survivors', TO_DEAD);
  await persist(channel, 'survivors', ['rejected survivor', 'survivor']);
}

async function publishOrdered(channel) {
  await channel.assertQueue('priorities', { maxPriority: 5 });
  for (const priority of [0, 5, 2, 9]) await persist(channel, 'priorities', [`priority ${priority}`], { priority });

  await channel.assertQueue('expiring', { messageTtl: 120_000, expires: 86_400_000, ...TO_DEAD });
  await persist(channel, 'expiring', ['own TTL'], { expiration: 60_000 });
  await persist(channel, 'expiring', ['queue TTL']);
  await channel.assertQueue('capped');
  await persist(channel, 'capped', ['pushed out', 'capped 1', 'capped 2']);

  for (const delay of [90_000, 30_000]) {
    channel.publish('later', 'key', Buffer.from(`delayed ${delay}`), { ...PERSISTENT, headers: { 'x-delay': delay } });
  }
}

async function publishShared(channel) {
  for (const queue of ['fan-1', 'fan-2', 'fan-3']) {
    await channel.assertQueue(queue);
    await channel.bindQueue(queue, 'fanout', '');
  }
  for (const body of ['shared 1', 'shared 2']) channel.publish('fanout', '', Buffer.from(body), PERSISTENT);
  channel.ack(await channel.get('fan-2'));
  channel.nack(await channel.get('fan-3'));

  // Only a dead letter shows the stored keys: it is routed by all of them.
  await channel.assertQueue('copied', { deadLetterExchange: 'copies' });
  await channel.assertExchange('copies', 'direct');
  for (const queue of ['cc', 'bcc']) {
    await channel.assertQueue(queue);
    await channel.bindQueue(queue, 'copies', queue);
  }
  await persist(channel, 'copied', ['copied'], { CC: ['cc'], BCC: ['bcc'] });
}

async function publishSettled(channel, broker) {
  channel.reject(await channel.get('survivors'), false);

  // A dead letter takes its count of rejects along, which only a quorum queue shows.
  await channel.assertQueue('quorum', QUORUM);
  await channel.assertQueue('counted', {
    deadLetterExchange: '',
    deadLetterRoutingKey: 'quorum',
    arguments: { ...QUORUM.arguments, 'x-delivery-limit': 2 },
  });
  await persist(channel, 'counted', ['past its limit']);
  for (let time = 0; time < 3; time++) channel.nack(await channel.get('counted'));
  await persist(channel, 'counted', ['rejected once']);
  channel.reject(await channel.get('counted'), false);
  await persist(channel, 'counted', ['returned twice']);
  for (let time = 0; time < 2; time++) channel.nack(await channel.get('counted'));
  await persist(channel, 'quorum', ['transient in a quorum queue'], { persistent: false });

  await channel.assertQueue('declared-again');
  await persist(channel, 'declared-again', ['deleted with its queue']);
  await channel.deleteQueue('declared-again');
  await channel.assertQueue('declared-again', { arguments: { 'x-single-active-consumer': true } });
  await persist(channel, 'declared-again', ['purged']);
  await channel.purgeQueue('declared-again');
  await persist(channel, 'declared-again', ['after the purge']);

  const shop = await (await broker.connect({ vhost: 'shop' })).createConfirmChannel();
  await shop.assertQueue('orders');
  await persist(shop, 'orders', ['order']);
}

async function publishShapes(channel) {
  await channel.assertQueue('shapes');
  await persist(channel, 'shapes', ['every property'], PROPERTIES);
  await persist(channel, 'shapes', ['']);
  await persist(channel, 'shapes', [LARGE]);
  await channel.assertQueue('backlog');
  for (const first of [0, BACKLOG / 2]) await persist(channel, 'backlog', range(BACKLOG / 2, first).map(String));
}

/** Makes garbage until the first segments have been reclaimed, so that what lived in them has been copied. */
async function churn(channel) {
  await channel.assertQueue('churn');
  for (const number of range(40)) {
    await persist(channel, 'churn', [numbered(number, 4000)]);
    channel.ack(await channel.get('churn'));
  }
  await channel.deleteQueue('churn');
}

/** Leaves acks that come after the last copy of their messages, a gap among them, and messages that are out. */
async function publishLast(channel) {
  await channel.assertQueue('unacked', QUORUM);
  await persist(channel, 'unacked', ['unacked']);
  await channel.get('unacked');
  const taken = [];
  for (const _ of range(4)) taken.push(await channel.get('backlog'));
  for (const index of [0, 2]) channel.ack(taken[index]);
  await persist(channel, 'backlog', ['transient'], { persistent: false });
  await persist(channel, 'backlog', [String(BACKLOG)]);
}

/** Two messages that are out together at two crashes become suspects. */
async function publishSuspects(channel) {
  await channel.assertQueue('suspects', { arguments: { ...QUORUM.arguments, 'x-delivery-limit': 5 } });
  await persist(channel, 'suspects', ['first', 'second']);
  channel.nack(await channel.get('suspects'));
  await channel.consume('suspects', () => {});
}

async function publishForVersion2(channel) {
  await channel.assertQueue('unmarked');
  channel.sendToQueue('unmarked', Buffer.from('no delivery mode'));

  // This queue's dead-letter exchange does not exist, so it parks what is rejected.
  const atLeastOnce = { ...QUORUM.arguments, 'x-dead-letter-strategy': 'at-least-once' };
  await channel.assertQueue('careful', {
    deadLetterExchange: 'missing',
    overflow: 'reject-publish',
    arguments: atLeastOnce,
  });
  await persist(channel, 'careful', ['parked']);

  await channel.assertExchange('failures', 'fanout');
  await channel.assertQueue('failed');
  await channel.bindQueue('failed', 'failures', '');
  await channel.assertQueue('failing', { deadLetterExchange: 'failures' });
  await persist(channel, 'failing', ['awaits disk']);
}

/** A close stores that a message is parked. After a crash it would be back in its queue. */
async function park(channel) {
  channel.reject(await channel.get('careful'), false);
}

/** More than fits in memory, so the store holds transient messages that an opening must leave out. */
async function spillTransients(channel, broker, disk) {
  await channel.assertQueue('spilled');
  await channel.assertQueue('not-durable', { durable: false });
  for (const number of range(40)) {
    for (const queue of ['spilled', 'not-durable']) {
      channel.sendToQueue(queue, Buffer.alloc(500, 'spill;'), { persistent: false });
    }
    if (number === 20) channel.sendToQueue('spilled', Buffer.from('among transients'), PERSISTENT);
    await broker.idle();
  }
  assert.ok(!(await broker.stats()).blocked, 'The transient messages have not left memory');
  const isWritten = [...disk.segments.values()].some((bytes) => bytes.includes('spill;'));
  assert.ok(isWritten, 'No transient message has been written');
}

async function awaitDisk(channel, broker, disk) {
  // The broker asks for the free space only after some writes.
  let hasAsked = false;
  disk.free = () => {
    hasAsked = true;
    return disk.layout.reserve / 3;
  };
  while (!hasAsked) await barrier(channel);
  channel.reject(await channel.get('failing'), false);
  await broker.idle();
  // From here on, only the stored list of dead letters says where this one goes.
  await channel.unbindQueue('failed', 'failures', '');
  assert.equal((await broker.stats()).awaitingDisk, 1, 'The dead letter does not wait for disk space');
}

/** The reply to a durable declare waits until all that came before it is stored. */
async function barrier(channel) {
  await channel.assertExchange('barrier', 'fanout');
  await channel.deleteExchange('barrier');
}

/** Resolves to the disk as a power cut leaves it in the next write that `isChosen`: its last bytes are missing. */
function cutPower(disk, isChosen = () => true) {
  const write = disk.write.bind(disk);
  return new Promise((resolve) => {
    disk.write = (id, offset, bytes) => {
      if (isChosen(id)) {
        const left = disk.copy();
        const written = Buffer.from(bytes);
        left.put(id, offset, written.fill(0, written.findLastIndex(Boolean) - 8));
        resolve({ left, id });
        disk.write = write;
      }
      return write(id, offset, bytes);
    };
  });
}

/** Each of these takes a running broker, and resolves to the disk that it leaves. */
const ENDINGS = {
  async closed(_channel, broker, disk) {
    await broker.close();
    return disk;
  },

  async crashed(channel, broker, disk) {
    await barrier(channel);
    await broker.idle();
    return disk.copy();
  },

  /** The torn batch has a whole record, which must not count. Zeros follow it, as a busy folder keeps them. */
  async torn(channel, broker, disk) {
    const other = await (await broker.connect()).createChannel();
    await ENDINGS.crashed(channel, broker, disk);
    const cut = cutPower(disk);
    await Promise.all([channel.assertQueue('whole-record'), other.assertQueue('torn-record')]);
    const { left, id } = await cut;
    left.put(id, left.segments.get(id).length, Buffer.alloc(2 * disk.layout.sectorSize));
    assert.ok((await Broker.check(left)).torn, 'The last batch is not torn');
    return left;
  },

  /** The next opening garbles the last batch as it writes it again, so only the spare segment has that batch. */
  async 'half-opened'(channel, broker, disk) {
    await ENDINGS.crashed(channel, broker, disk);
    await persist(channel, 'routed', ['in the spare']);
    const crashed = disk.copy();
    const cut = cutPower(crashed, (id) => id !== SPARE);
    await (await Broker.open(crashed, { clock: new ManualClock(START) })).close();
    const { left } = await cut;
    assert.ok(left.segments.has(SPARE), 'There is no spare segment');
    return left;
  },
};

/** Runs one broker on the disk through these steps, and resolves to the disk that its ending leaves. */
async function run(disk, options, steps, ending) {
  const broker = await Broker.open(disk, { clock: new ManualClock(START), ...options });
  broker.on('hint', () => {});
  const channel = await (await broker.connect()).createConfirmChannel();
  for (const step of steps) await step(channel, broker, disk);
  await broker.idle();
  const left = await ENDINGS[ending](channel, broker, disk);
  await broker.close();
  return left;
}

/** `extraWrites` moves the end of the journal on. */
async function make({ version, ending, sectorSize, hasLeftover }, extraWrites) {
  let lastRemoved;
  const watchRemovals = (_channel, _broker, disk) => {
    disk.remove = async (id) => {
      lastRemoved = [id, disk.segments.get(id)];
      disk.segments.delete(id);
    };
  };
  const since2 = (...steps) => (version >= 2 ? steps : []);
  const options = version >= 2 ? { memoryLimit: MEMORY_LIMIT } : {};
  const takeSuspects = (channel) => channel.consume('suspects', () => {});
  const barriers = range(extraWrites).map(() => barrier);
  const lastOf2 = since2(...(ending === 'closed' ? [park] : []), spillTransients, awaitDisk);
  const runs = [
    [[declareTopology, publishBeforeCrash, ...since2(publishSuspects)], 'crashed'],
    [since2(takeSuspects), 'crashed'],
    [[publishOrdered, publishShared, publishSettled, publishShapes, ...since2(publishForVersion2)], 'closed'],
    [[watchRemovals, churn, ...barriers, publishLast, ...lastOf2], ending],
  ];
  let disk = new Disk([], { sectorSize });
  for (const [steps, end] of runs) disk = await run(disk, options, steps, end);
  if (hasLeftover) disk.segments.set(...lastRemoved);
  return disk.segments;
}

async function makeWithParity(store) {
  for (let extraWrites = 0; extraWrites < 100; extraWrites++) {
    const segments = await make(store, extraWrites);
    const last = Math.max(...[...segments.keys()].filter((id) => id !== SPARE));
    if (store.parity === undefined || last % 2 === store.parity) return segments;
  }
  throw new Error(`The last segment of ${store.name} never gets its parity`);
}

const stores = STORES.filter(({ version }) => version === Number(process.argv[2]));
assert.ok(stores.length > 0, 'Name the version of the format that this build writes');
for (const store of stores) assert.ok(!existsSync(folderOf(store)), `The store ${store.name} exists`);
for (const store of stores) {
  const segments = await makeWithParity(store);
  mkdirSync(folderOf(store));
  for (const [id, bytes] of segments) {
    writeFileSync(new URL(`${String(id).padStart(10, '0')}.journal`, folderOf(store)), bytes);
  }
  console.log(`${store.name}: ${[...segments].map(([id, { length }]) => `${id} (${length} bytes)`).join(', ')}`);
}
