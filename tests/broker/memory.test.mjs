import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onEachEngine, openBroker } from '../support/broker.mjs';
import { logEvents, next, send } from '../support/observe.mjs';

const LIMITS = { memoryLimit: 1 << 20, maxMessageSize: 64 << 10 };
const BODY = Buffer.alloc(10_000);
const REFUSAL = { code: 'LEVERET_MEMORY_LIMIT', message: /past the memory limit.*'drain'/ };

async function fill(broker, channel) {
  let count = 1;
  while (channel.sendToQueue('jobs', BODY)) count++;
  channel.sendToQueue('jobs', BODY);
  await broker.idle();
  return count + 1;
}

onEachEngine((engine) => {
  test('drain and confirms wait while blocked, and a consumer on the same connection unblocks', async (t) => {
    const { broker, connection } = await openBroker(t, { engine, ...LIMITS });
    const channel = await connection.createConfirmChannel();
    const log = logEvents(channel, 'channel', ['drain'], logEvents(connection, 'model', ['unblocked']));
    const blocked = next(connection, 'blocked');
    const count = await fill(broker, channel);
    const confirmed = channel.waitForConfirms().then(() => log.push('confirmed'));
    assert.deepEqual(await blocked, ['low on memory']);
    await broker.idle();
    assert.deepEqual(log, []);
    await channel.consume('jobs', (message) => channel.ack(message));
    await confirmed;
    await broker.idle();
    assert.deepEqual(log, ['model unblocked', 'channel drain', 'confirmed']);
    assert.equal((await broker.queues())[0].acked, count);
  });

  test('only connections that publish are blocked', async (t) => {
    const { broker, channel } = await openBroker(t, { engine, ...LIMITS });
    const other = await broker.connect();
    const log = logEvents(other, 'other', ['blocked']);
    await fill(broker, channel);
    const otherChannel = await other.createChannel();
    assert.deepEqual(log, []);
    send(otherChannel, 'jobs', 'a');
    await broker.idle();
    assert.deepEqual(log, ['other blocked']);
  });

  test('expiry unblocks', async (t) => {
    const { broker, clock, connection, channel } = await openBroker(t, { engine, ...LIMITS }, { messageTtl: 100 });
    const log = logEvents(connection, 'model', ['blocked', 'unblocked']);
    await fill(broker, channel);
    await clock.advance(100);
    assert.deepEqual(log, ['model blocked', 'model unblocked']);
  });

  test('a blocked connection closes, and what it sent stays', async (t) => {
    const { broker, connection, channel } = await openBroker(t, { engine, ...LIMITS });
    const count = await fill(broker, channel);
    send(channel, 'jobs', 'last');
    await connection.close();
    assert.equal((await broker.queues())[0].ready, count + 1);
  });

  test('a publisher that waits for drain passes ten times the limit to a slow consumer', async (t) => {
    const { broker, channel } = await openBroker(t, { engine, ...LIMITS });
    await channel.prefetch(5);
    await channel.consume('jobs', (message) => setImmediate(() => channel.ack(message)));
    for (let i = 0; i < 1000; i++) if (!channel.sendToQueue('jobs', BODY)) await next(channel, 'drain');
    while ((await broker.queues())[0].acked < 1000) await broker.idle();
    assert.deepEqual([(await broker.queues())[0].acked, (await broker.stats()).memoryUsed], [1000, 0]);
  });

  for (const [loop, pause] of [
    ['a synchronous loop', undefined],
    ['a loop that yields', () => new Promise(setImmediate)],
  ]) {
    for (const size of [0, 16, 10_000]) {
      test(`${loop} of ${size}-byte bodies gets an error, and loses nothing that was accepted`, async (t) => {
        const { broker, channel } = await openBroker(t, { engine, ...LIMITS });
        const errors = [];
        channel.on('error', (error) => errors.push(error.message));
        let accepted = 0;
        await assert.rejects(async () => {
          for (; accepted < 1e6; accepted++) {
            channel.sendToQueue('jobs', BODY.subarray(0, size));
            if (pause && accepted % 50 === 0) await pause();
          }
        }, REFUSAL);
        assert.deepEqual({ errors, ready: (await broker.queues())[0].ready }, { errors: [], ready: accepted });
      });
    }
  }

  test('a publisher that waits for drain is not refused when a fanout multiplies its messages', async (t) => {
    const { broker, connection, channel } = await openBroker(t, { engine, ...LIMITS });
    for (let i = 0; i < 100; i++) await channel.bindQueue((await channel.assertQueue()).queue, 'amq.fanout', '');
    const log = logEvents(channel, 'channel', ['error'], logEvents(connection, 'model', ['blocked']));
    let accepted = 1;
    while (channel.publish('amq.fanout', '', Buffer.from('a'))) accepted++;
    const { published } = await broker.stats();
    assert.deepEqual({ log, published }, { log: ['model blocked'], published: accepted });
  });
});
