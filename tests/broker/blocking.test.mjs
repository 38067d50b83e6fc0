// Only the publishers that feed the queues which take the memory or the disk are blocked.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import amqplib from 'amqplib';
import { until } from '../network/setup.mjs';
import { into, openBehind, readyCounts } from '../support/backlog.mjs';
import { onEachEngine } from '../support/broker.mjs';
import { GatedStorage, RESERVE } from '../support/gated-storage.mjs';
import { logEvents, next } from '../support/observe.mjs';

const BODY = Buffer.alloc(10_000);
const TRANSIENT = { persistent: false };
const TOTAL = 300;
const [SELECT, COMMIT] = [10, 20].map((method) => (90 << 16) | method);

const CLIENTS = {
  'in process': (broker) => broker.connect(),
  'over TCP': async (broker) => amqplib.connect((await broker.listen({ port: 0 })).url, { noDelay: true }),
};

const confirmed = (channel, queue, body, options) =>
  new Promise((resolve, reject) => channel.sendToQueue(queue, body, options, (no) => (no ? reject(no) : resolve())));

/** Publishes three times the memory limit, each message after the confirm of the one before. */
async function produce(channel, queue, options = TRANSIENT) {
  for (let i = 0; i < TOTAL; i++) await confirmed(channel, queue, BODY, options);
}

/** Acks each image once its result is confirmed, and resolves after the last. */
async function work(input, output, total = TOTAL) {
  let done = 0;
  await input.prefetch(5);
  await new Promise((resolve) =>
    input.consume('images', async (message) => {
      await confirmed(output, 'results', Buffer.from('ok'), { persistent: true });
      input.ack(message);
      if (++done === total) resolve();
    }),
  );
}

onEachEngine((engine) => {
  /** A backlog takes memory only in a broker that has no storage to spill it to. */
  async function open(t, client = 'in process', storage = 'memory:') {
    const opened = await openBehind(t, { engine }, storage);
    for (const queue of ['images', 'results']) await opened.channel.assertQueue(queue);
    const connect = async () => (await CLIENTS[client](opened.broker)).on('error', () => {});
    return { ...opened, connect };
  }

  test('a channel that awaits drain gets it when another channel blocks the connection', {
    timeout: 5000,
  }, async (t) => {
    const { broker, connect } = await open(t);
    const connection = await connect();
    const [producer, worker] = [await connection.createChannel(), await connection.createChannel({ highWaterMark: 4 })];
    for (let stats = await broker.stats(); stats.memoryUsed + 2 * BODY.length < stats.memoryLimit; ) {
      producer.sendToQueue('images', BODY, TRANSIENT);
      stats = await broker.stats();
    }
    while (worker.sendToQueue('results', Buffer.from('ok')));
    for (let i = 0; i < 3; i++) producer.sendToQueue('images', BODY, TRANSIENT);
    await Promise.all([next(connection, 'blocked'), next(worker, 'drain')]);
  });

  test('confirms come once their own queue is small again, though another still blocks', {
    timeout: 5000,
  }, async (t) => {
    const { broker, connect } = await open(t);
    const connection = await connect();
    const [images, results] = [await connection.createChannel(), await connection.createConfirmChannel()];
    const { memoryLimit } = await broker.stats();
    const fill = (share) => Array.from({ length: (share * memoryLimit) / BODY.length }, () => BODY);
    for (const body of fill(1.1)) images.sendToQueue('images', body, TRANSIENT);
    await broker.idle();
    const confirms = fill(0.4).map((body) => confirmed(results, 'results', body, TRANSIENT));
    await broker.idle();
    const other = await (await connect()).createChannel();
    await Promise.all([next(results, 'drain'), other.purgeQueue('results'), ...confirms]);
    assert.equal((await broker.stats()).blocked, 'low on memory');
  });

  test('blocked network publishers are stopped before their bodies, however many they are', {
    timeout: 20_000,
  }, async (t) => {
    const { broker, connect } = await open(t, 'over TCP');
    const connections = await Promise.all(Array.from({ length: 60 }, () => connect()));
    const channels = await Promise.all(connections.map((connection) => connection.createChannel()));
    broker.admin.setBlocked(true);
    for (const channel of channels) channel.on('error', () => {}).sendToQueue('images', Buffer.alloc(900_000));
    await until(() => [...broker.host.links.values()].filter((link) => link.isStalled).length === channels.length);
    assert.equal(broker.admin.list('connections').length, channels.length + 1);
  });

  for (const client of Object.keys(CLIENTS)) {
    describe(client, () => {
      test('a worker that awaits a confirm before it acks lifts the block', { timeout: 5000 }, async (t) => {
        const { connect } = await open(t, client);
        const [producer, worker] = [await connect(), await connect()];
        const log = logEvents(worker, 'worker', ['blocked']);
        const producing = produce(await producer.createConfirmChannel(), 'images');
        await next(producer, 'blocked');
        await Promise.all([producing, work(await worker.createChannel(), await worker.createConfirmChannel())]);
        assert.deepEqual(log, []);
      });

      test("so does one on the producer's own connection and channel", { timeout: 5000 }, async (t) => {
        const connection = await (await open(t, client)).connect();
        const channel = await connection.createConfirmChannel();
        const producing = produce(channel, 'images');
        await next(connection, 'blocked');
        await Promise.all([producing, work(channel, channel)]);
      });

      test("so does one that shares the producer's connection only for publishing", { timeout: 5000 }, async (t) => {
        const { connect } = await open(t, client);
        const [output, input] = [await connect(), await connect()];
        const results = await output.createConfirmChannel();
        const producing = produce(await output.createConfirmChannel(), 'images');
        await next(output, 'blocked');
        await Promise.all([producing, work(await input.createChannel(), results)]);
      });

      test('a publisher that fills a queue through a TTL is blocked, and no other', { timeout: 5000 }, async (t) => {
        const { broker, channel, connect } = await open(t, client);
        await channel.assertQueue('wait', into('images', { messageTtl: 0 }));
        const producer = await connect();
        produce(await producer.createConfirmChannel(), 'wait').catch(() => {});
        await next(producer, 'blocked');
        await confirmed(channel, 'results', BODY);
        assert.ok((await broker.stats()).memoryUsed < 1.5 * 2 ** 20);
      });

      test('on a low disk, a worker goes on while the producer is blocked', { timeout: 5000 }, async (t) => {
        const { storage, connect } = await open(t, client, new GatedStorage());
        storage.room = RESERVE + 2e6;
        const [producer, worker] = [await connect(), await connect()];
        produce(await producer.createConfirmChannel(), 'images', { persistent: true }).catch(() => {});
        assert.deepEqual(await next(producer, 'blocked'), ['low on disk']);
        await work(await worker.createChannel(), await worker.createConfirmChannel(), 100);
      });

      test("a first publish is taken though another client's have passed the ceiling", { timeout: 5000 }, async (t) => {
        const { broker, channel, connect } = await open(t, client);
        const flooder = await (await CLIENTS['over TCP'](broker)).on('error', () => {}).createChannel();
        // A connection that consumes is still read while it is blocked.
        await flooder.consume((await flooder.assertQueue('commands')).queue, () => {});
        for (let i = 0; i < 80; i++) flooder.sendToQueue('images', Buffer.alloc(1 << 20), TRANSIENT);
        await next(flooder, 'error');
        await confirmed(await (await connect()).createConfirmChannel(), 'results', Buffer.from('order'));
        assert.equal((await channel.checkQueue('results')).messageCount, 1);
      });
    });
  }

  test("'drain' comes for a channel that adds nothing to its connection's block", { timeout: 5000 }, async (t) => {
    const { broker, connection, channel } = await open(t);
    produce(channel, 'images').catch(() => {});
    await next(connection, 'blocked');
    const other = await connection.createChannel();
    for (let i = 0; i < 50; i++) if (!other.sendToQueue('results', Buffer.from('ok'))) await next(other, 'drain');
    assert.equal((await readyCounts(broker)).results, 50);
    assert.equal(channel.sendToQueue('images', BODY, TRANSIENT), false);
  });

  test('a transaction that is larger than the free disk is refused, and the broker goes on', async (t) => {
    const { storage, restart } = await open(t, 'in process', new GatedStorage());
    storage.room = RESERVE * 1.5;
    const again = await restart();
    again.broker.on('error', () => {});
    const channel = await (await CLIENTS['over TCP'](again.broker)).on('error', () => {}).createChannel();
    await channel.on('error', () => {}).rpc(SELECT, {}, SELECT + 1);
    for (let i = 0; i < 160; i++) channel.sendToQueue('images', BODY, { persistent: true });
    await assert.rejects(channel.rpc(COMMIT, {}, COMMIT + 1), /406.*storage has room for/);
    await confirmed(again.channel, 'results', BODY);
    assert.deepEqual(await readyCounts(again.broker), { images: 0, results: 1 });
  });

  for (const [unread, count] of [
    ['little', 1],
    ['much', 50],
  ]) {
    test(`a blocked publisher that hangs up with ${unread} unread is removed`, { timeout: 8000 }, async (t) => {
      const { broker, connection, channel, connect } = await open(t, 'over TCP');
      produce(channel, 'images').catch(() => {});
      await next(connection, 'blocked');
      const leaver = await connect();
      const own = await leaver.createChannel();
      await own.assertQueue('only one', { exclusive: true });
      own.sendToQueue('images', BODY, TRANSIENT);
      await next(leaver, 'blocked');
      for (let i = 0; i < count; i++) own.sendToQueue('images', BODY, TRANSIENT);
      const socket = leaver.connection.stream;
      await until(() => socket.bytesWritten > (count + 1) * BODY.length);
      // This is what the system does when the process exits.
      socket.destroy(new Error('The process has exited'));
      await until(async () => t.signal.aborted || !('only one' in (await readyCounts(broker))));
    });
  }
});
