// Every later Leveret must open these stores. Never make one again once a release writes its format.
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { connect } from 'leveret';
import { onEachEngine } from '../support/broker.mjs';
import { bodyOf, processWarnings, takeAll } from '../support/observe.mjs';
import { Disk } from './golden/disk.mjs';
import { assertWhole } from './golden/expected.mjs';
import { WORKER } from './golden/inputs.mjs';
import { folderOf, SPARE, STORES, segmentsOf, V1_STORES } from './golden/stores.mjs';
import { NOW, tour } from './golden/tour.mjs';
import { START, Store, segmentFiles } from './store.mjs';

const V1 = fileURLToPath(new URL('golden/v1', import.meta.url));

test('the version 1 store has several segments and every kind of record', () => {
  const kinds = new Set();
  for (const bytes of segmentFiles(V1).map((path) => readFileSync(path))) {
    for (let batch = 0; batch < bytes.length; batch += bytes.readUInt32LE(batch + 48)) {
      assert.equal(bytes.latin1Slice(batch, batch + 6), 'LVRT\x01\x00');
      const end = batch + 64 + bytes.readUInt32LE(batch + 44);
      for (let record = batch + 64; record < end; record += 8 + bytes.readUInt32LE(record))
        kinds.add(bytes[record + 8]);
    }
  }
  assert.deepEqual([segmentFiles(V1).length > 1, [...kinds].sort()], [true, [1, 2, 3, 4]]);
});

for (const golden of STORES) {
  test(`${golden.name} is in the format that it is named for`, () => {
    const starts = segmentsOf(golden).map(([, bytes]) => bytes.latin1Slice(0, 6));
    const versions = starts.filter((start) => start.startsWith('LVRT')).map((start) => start.charCodeAt(4));
    assert.deepEqual(new Set(versions), new Set([golden.version]));
  });
}

for (const golden of V1_STORES) {
  test(`${golden.name} has been compacted, and ends in an ${golden.parity ? 'odd' : 'even'} segment`, () => {
    const ids = segmentsOf(golden).map(([id]) => id);
    const hasSpare = ids.at(-1) === SPARE;
    assert.deepEqual(
      [ids[0] > 1, ids.at(hasSpare ? -2 : -1) % 2, hasSpare],
      [true, golden.parity, golden.ending === 'half-opened'],
    );
  });
}

function copyOf(t, golden) {
  processWarnings(t);
  const store = new Store(t);
  cpSync(folderOf(golden), store.folder, { recursive: true });
  return store;
}

async function openCopy(t, engine, golden) {
  const opened = await copyOf(t, golden).open(engine, { now: NOW });
  await opened.broker.idle();
  return opened;
}

onEachEngine((engine) => {
  test('a copy of the version 1 store opens whole', async (t) => {
    const store = new Store(t);
    cpSync(V1, store.folder, { recursive: true });
    const { broker, channel } = await store.open(engine, { now: START + 1000 });
    assert.deepEqual(broker.recovered, { wasClean: true, queues: 3, messages: 5, damage: [] });
    const queues = (await broker.queues()).map(({ vhost, name, type }) => `${vhost} ${name} ${type}`);
    assert.deepEqual(queues, ['/ audit quorum', '/ jobs classic', 'shop orders classic']);
    assert.deepEqual((await broker.peek('orders', { vhost: 'shop' })).map(bodyOf), ['order']);

    const jobs = (await broker.peek('jobs')).map((job) => [bodyOf(job), job.fields.redelivered, job.expiresIn]);
    assert.deepEqual(jobs, [
      ['urgent', false, undefined],
      ['shared', true, undefined],
      ['expiring', false, 59_000],
    ]);
    const { fields, properties } = await channel.get('audit', { noAck: true });
    assert.deepEqual(
      [fields.exchange, fields.routingKey, properties.messageId, properties.headers],
      ['events', 'order.new', 'm1', { a: [1], 'x-delivery-count': 2 }],
    );

    channel.publish('events', 'order.paid', Buffer.from('routed'));
    await channel.waitForConfirms();
    assert.deepEqual(await takeAll(channel, 'audit'), ['routed']);
    assert.deepEqual(await takeAll(channel, 'jobs'), ['urgent', 'shared', 'expiring', 'routed']);
  });

  test('the version 1 store is whole after new traffic and a second opening', async (t) => {
    const store = copyOf(t, { name: 'v1' });
    const first = await store.open(engine, { now: NOW });
    const definitions = await first.broker.exportDefinitions();
    first.channel.ack(await first.channel.get('jobs'));
    first.channel.publish('events', 'order.paid', Buffer.from('routed'));
    await first.broker.close();

    const { broker, channel } = await store.open(engine, { now: NOW });
    assert.deepEqual(broker.recovered, { wasClean: true, queues: 3, messages: 6, damage: [] });
    assert.deepEqual(await broker.exportDefinitions(), definitions);
    const jobs = (await broker.peek('jobs')).map((job) => [bodyOf(job), job.fields.redelivered, job.expiresIn]);
    assert.deepEqual(jobs, [
      ['shared', true, undefined],
      ['expiring', false, 59_000],
      ['routed', false, undefined],
    ]);
    assert.equal((await channel.get('audit')).properties.headers['x-delivery-count'], 2);
  });

  for (const golden of STORES) {
    test(`${golden.name} opens whole in a folder, and again after new traffic`, async (t) => {
      assertWhole(await tour(copyOf(t, golden).location, { engine }), golden);
    });

    test(`${golden.name} opens whole on a user's own storage with small segments and little memory`, async (t) => {
      processWarnings(t);
      assertWhole(await tour(new Disk(segmentsOf(golden), golden), { engine, memoryLimit: 64 << 10 }), golden);
    });
  }

  for (const golden of STORES.filter(({ ending }) => ending === 'closed')) {
    test(`the users of ${golden.name} log in with their passwords`, async (t) => {
      const store = copyOf(t, golden);
      await (await store.open(engine)).broker.close();
      const { port } = await (await store.open(engine)).broker.listen({ port: 0 });
      const logIn = async (login, vhost = '') => (await connect(`amqp://${login}@127.0.0.1:${port}/${vhost}`)).close();
      await logIn(`${WORKER.name}:${WORKER.password}`, 'shop');
      await logIn('imported:test12');
      await assert.rejects(logIn(`${WORKER.name}:replaced`, 'shop'), /ACCESS.REFUSED/);
    });
  }

  for (const golden of STORES.filter(({ version }) => version === 2)) {
    test(`the suspects of ${golden.name} go out one at a time, with their counts`, async (t) => {
      const { broker, channel } = await openCopy(t, engine, golden);
      const seen = [];
      await channel.consume('suspects', (message) => seen.push(message));
      const counts = () => seen.map((one) => [bodyOf(one), one.properties.headers?.['x-delivery-count']]);
      await broker.idle();
      assert.deepEqual(counts(), [['first', 1]]);
      channel.ack(seen[0]);
      await broker.idle();
      assert.deepEqual(counts().slice(1), [['second', undefined]]);
    });
  }

  test('the parked dead letter of v2-closed goes on its way', async (t) => {
    const { broker, channel, clock } = await openCopy(t, engine, { name: 'v2-closed' });
    const { ready, parked } = (await broker.queues()).find(({ name }) => name === 'careful');
    assert.deepEqual({ ready, parked }, { ready: 0, parked: 1 });
    await channel.assertExchange('missing', 'fanout');
    await channel.bindQueue('routed', 'missing', '');
    await clock.advance(1000);
    assert.deepEqual(await takeAll(channel, 'routed'), ['parked']);
  });
});
