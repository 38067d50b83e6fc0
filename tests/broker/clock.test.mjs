import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ManualClock } from 'leveret/testing';
import { onEachEngine, openBroker } from '../support/broker.mjs';
import { bodyOf, logEvents, next, send, takeAll } from '../support/observe.mjs';

const delayQueue = (messageTtl) => ({ messageTtl, deadLetterExchange: '', deadLetterRoutingKey: 'jobs' });

test('a clock starts at its date, and adds up advances that overlap', async () => {
  const clock = new ManualClock(new Date(5000));
  await Promise.all([clock.advance(10), clock.advance(0.5)]);
  assert.deepEqual([clock.now(), clock.monotonic()], [5010.5, 10.5]);
});

test('a clock refuses what is no time', async () => {
  assert.throws(() => new ManualClock(new Date('never')), RangeError);
  for (const step of [-1, Number.NaN, Infinity, '5', undefined]) {
    await assert.rejects(new ManualClock().advance(step), RangeError);
  }
});

onEachEngine((engine) => {
  test('a get finds the message behind 50,000 that have expired', async (t) => {
    const { broker, clock, connection, channel } = await openBroker(t, { engine });
    const other = await connection.createChannel();
    // Only the head of a queue expires, so this one keeps the others in place.
    send(channel, 'jobs', 'first');
    for (let i = 0; i < 50_000; i++) channel.sendToQueue('jobs', Buffer.from('stale'), { expiration: 1000 });
    send(channel, 'jobs', 'last');
    await clock.advance(1000);
    assert.equal((await broker.queues())[0].ready, 50_002);
    const got = await Promise.all([channel, other].map((one) => one.get('jobs', { noAck: true })));
    assert.deepEqual(
      got.map((message) => message && bodyOf(message)),
      ['first', 'last'],
    );
    await broker.idle();
    assert.equal((await broker.stats()).dropped.expired, 50_000);
  });

  test('a message expires at its deadline and not before', async (t) => {
    const { broker, clock, channel } = await openBroker(t, { engine }, { messageTtl: 1000 });
    await clock.advance(1 / 3);
    send(channel, 'jobs', 'a');
    await clock.advance(999);
    assert.equal((await broker.queues())[0].ready, 1);
    await clock.advance(1);
    assert.equal((await broker.queues())[0].ready, 0);
  });

  test('one advance runs a chain of retries, each at its own deadline and date', async (t) => {
    const { clock, channel } = await openBroker(
      t,
      { engine },
      { deadLetterExchange: '', deadLetterRoutingKey: 'wait' },
    );
    await channel.assertQueue('wait', delayQueue(60_000));
    const times = [];
    let last;
    await channel.consume('jobs', async (message) => {
      last = message;
      times.push(clock.monotonic());
      await channel.checkQueue('jobs');
      channel.reject(message, false);
    });
    const start = clock.now();
    send(channel, 'jobs', 'a');
    await clock.advance(200_000);
    assert.deepEqual(times, [0, 60_000, 120_000, 180_000]);
    const { count, time } = last.properties.headers['x-death'].find(({ queue }) => queue === 'wait');
    assert.deepEqual([count, time.value], [3, start / 1000 + 60]);
  });

  test('brokers on one clock fire in the order of their deadlines, and a closed one lets go', async (t) => {
    const clock = new ManualClock();
    const log = [];
    for (const ttl of [300, 100, 200]) {
      const { broker, channel } = await openBroker(t, { engine, clock });
      await channel.assertQueue('wait', delayQueue(ttl));
      await channel.consume('jobs', (message) => log.push([bodyOf(message), clock.monotonic()]));
      send(channel, 'wait', `${ttl}`);
      if (ttl === 200) await broker.close();
    }
    await clock.advance(1000);
    assert.deepEqual(log, [
      ['100', 100],
      ['300', 300],
    ]);
  });

  test('a consumer has no time limit by default', async (t) => {
    const { broker, clock, channel } = await openBroker(t, { engine });
    send(channel, 'jobs', 'a');
    await channel.consume('jobs', () => {});
    await clock.advance(365 * 86_400_000);
    assert.equal((await broker.unacked('jobs')).length, 1);
  });

  test('consumerTimeout counts from each delivery, closes the channel and requeues', async (t) => {
    const { clock, connection, channel } = await openBroker(t, { engine, consumerTimeout: 1000 });
    const log = logEvents(channel, 'channel', ['close']);
    const failed = next(channel, 'error');
    await channel.consume('jobs', () => {});
    send(channel, 'jobs', 'quick');
    await clock.advance(900);
    channel.ackAll();
    send(channel, 'jobs', 'slow');
    await clock.advance(999);
    assert.deepEqual(log, []);
    await clock.advance(1);
    assert.deepEqual(log, ['channel close']);
    assert.match((await failed)[0].message, /406 .* timed out\. Timeout value used: 1000 ms/);
    assert.deepEqual(await takeAll(await connection.createChannel(), 'jobs'), ['slow']);
  });
});

test("a manual clock refuses to go past what a broker's timers can count", async () => {
  assert.throws(() => new ManualClock(Infinity), RangeError);
  const clock = new ManualClock(0);
  await assert.rejects(clock.advance(Number.MAX_VALUE), /cannot be advanced by more than/);
  await clock.advance(Number.MAX_SAFE_INTEGER);
  await assert.rejects(clock.advance(1000), RangeError);
  assert.equal(clock.monotonic(), Number.MAX_SAFE_INTEGER);
});
