// Every later Leveret must open this store. Never make it again.
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { onEachEngine } from '../support/broker.mjs';
import { bodyOf, takeAll } from '../support/observe.mjs';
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
});
