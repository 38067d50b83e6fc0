// Dead letters that wait for disk space or memory.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import amqplib from 'amqplib';
import { until } from '../network/setup.mjs';
import { COUNT, dropCounts, fill, into, openBehind, readyCounts } from '../support/backlog.mjs';
import { onEachEngine } from '../support/broker.mjs';
import { RESERVE } from '../support/gated-storage.mjs';
import { receive } from '../support/observe.mjs';

const [SELECT, COMMIT] = [10, 20].map((method) => (90 << 16) | method);

onEachEngine((engine) => {
  /** A broker whose queue `wait` is full and dead-letters into `work`, on a disk that has just filled up. */
  async function openFull(t, queueOptions) {
    const opened = await openBehind(t, { engine });
    const { channel, storage } = opened;
    await channel.assertExchange('graves', 'fanout');
    await channel.bindQueue((await channel.assertQueue('work')).queue, 'graves', '');
    await channel.assertQueue('wait', { deadLetterExchange: 'graves', ...queueOptions });
    await fill(channel, 'wait');
    storage.room = RESERVE * 0.4;
    // A broker looks at the free space when it starts.
    return opened.restart();
  }

  async function openWaiting(t, queueOptions) {
    const opened = await openFull(t, { messageTtl: 1000, ...queueOptions });
    opened.clock.jump(1000);
    await opened.broker.idle();
    return opened;
  }

  async function makeRoom({ broker, storage }) {
    storage.room = 2 ** 40;
    await until(async () => !(await broker.stats()).blocked);
    await broker.idle();
    return readyCounts(broker);
  }

  test('they keep their target when the binding goes, also over a restart', async (t) => {
    const opened = await openWaiting(t);
    await opened.channel.unbindQueue('work', 'graves', '');
    const next = await opened.restart();
    assert.equal((await next.broker.stats()).awaitingDisk, COUNT);
    assert.deepEqual(await makeRoom(next), { wait: 0, work: COUNT });
  });

  for (const restarts of [0, 2]) {
    test(`they outlast the expiry of their queue, and ${restarts} restarts`, async (t) => {
      let opened = await openWaiting(t, { expires: 2000 });
      opened.clock.jump(5000);
      await opened.broker.idle();
      assert.deepEqual(await readyCounts(opened.broker), { work: 0 });
      for (let i = 0; i < restarts; i++) opened = await opened.restart();
      assert.deepEqual(await makeRoom(opened), { work: COUNT });
      assert.deepEqual(await readyCounts((await opened.restart()).broker), { work: COUNT });
    });
  }

  test('rejects that wait are not undone by a restart', async (t) => {
    const opened = await openFull(t);
    for (const message of await receive(opened.channel, 'wait', COUNT)) opened.channel.reject(message, false);
    assert.deepEqual(await makeRoom(await opened.restart()), { wait: 0, work: COUNT });
  });

  test('purging their target drops and counts them', async (t) => {
    const opened = await openWaiting(t);
    await opened.channel.purgeQueue('work');
    assert.deepEqual(await makeRoom(opened), { wait: 0, work: 0 });
    assert.deepEqual(await dropCounts(opened.broker), { purged: COUNT });
  });

  test('they do not reach a new queue with the name of their target', async (t) => {
    const opened = await openWaiting(t, into('work'));
    await opened.channel.deleteQueue('work');
    await opened.channel.assertQueue('work');
    assert.deepEqual(await dropCounts(opened.broker), { queue_deleted: COUNT });
    assert.deepEqual(await makeRoom(await opened.restart()), { wait: 0, work: 0 });
  });

  test('a commit of rejects does not wait for disk space, and holds after a crash', { timeout: 5000 }, async (t) => {
    const { broker, storage } = await openFull(t);
    const { url } = await broker.listen({ port: 0 });
    const connection = await amqplib.connect(url, { noDelay: true });
    const channel = await connection.on('error', () => {}).createChannel();
    await channel.rpc(SELECT, {}, SELECT + 1);
    for (const message of await receive(channel, 'wait', COUNT)) channel.reject(message, false);
    await channel.rpc(COMMIT, {}, COMMIT + 1);
    const after = await openBehind(t, { engine }, storage.copy());
    await after.broker.idle();
    assert.deepEqual(await readyCounts(after.broker), { wait: 0, work: COUNT });
  });

  for (const [fate, room] of [
    ['are spilled', 2 ** 40],
    ['wait for memory on a low disk', RESERVE * 0.4],
  ]) {
    test(`those for a queue that is not durable ${fate}, and outlast their own queue`, { timeout: 5000 }, async (t) => {
      const first = await openBehind(t, { engine, memoryLimit: 1 << 18 });
      await first.channel.assertQueue('wait', into('work', { messageTtl: 1000, expires: 2000 }));
      await fill(first.channel, 'wait');
      first.storage.room = room;
      const { broker, channel, clock } = await first.restart();
      await channel.assertQueue('work', { durable: false });
      clock.jump(5000);
      await broker.idle();
      const { awaitingMemory = 0, memoryUsed } = await broker.stats();
      assert.equal(awaitingMemory > 0, room < RESERVE);
      assert.deepEqual(await readyCounts(broker), { work: COUNT - awaitingMemory });
      assert.ok(memoryUsed < 1 << 19);
      const messages = await receive(channel, 'work', COUNT, { noAck: true });
      assert.deepEqual(
        messages.map(({ content }) => Number.parseInt(content, 10)),
        [...Array(COUNT).keys()],
      );
    });
  }
});
