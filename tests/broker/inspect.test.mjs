// Both engines must give these exact answers.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onEachEngine, openBroker } from '../support/broker.mjs';
import { bodyOf, receive, send, takeAll } from '../support/observe.mjs';

const REASONS = 'unroutable rejected expired maxlen delivery_limit purged queue_deleted memory_limit disk_limit'.split(
  ' ',
);
const NO_DROPS = Object.fromEntries(REASONS.map((reason) => [reason, 0]));
const summary = ({ properties, content, ...rest }) => ({ ...rest, body: content.toString() });
const reject = async (channel) => channel.reject(await channel.get('jobs'), false);

onEachEngine((engine) => {
  test('queues lists each queue by name, with what has just been sent', async (t) => {
    const { broker, channel } = await openBroker(t, { engine }, { maxLength: 10 });
    await channel.assertQueue('audit', { arguments: { 'x-queue-type': 'quorum' } });
    await channel.prefetch(1);
    send(channel, 'jobs', 'a', 'bb', 'ccc');
    const [first] = await receive(channel, 'jobs', 1);
    channel.ack(first);
    const [audit, jobs] = await broker.queues();
    assert.deepEqual([audit.name, audit.type], ['audit', 'quorum']);
    assert.deepEqual(jobs, {
      ...{ name: 'jobs', vhost: '/', type: 'classic', durable: true, exclusive: false, autoDelete: false },
      ...{ ready: 1, readyBytes: 3, unacked: 1, parked: 0, consumers: 1 },
      ...{ enqueued: 3, delivered: 2, redelivered: 0, acked: 1 },
      arguments: { 'x-max-length': 10, 'x-queue-type': 'classic' },
    });
  });

  test('peek shows copies in delivery order, and leaves the queue alone', async (t) => {
    const { broker, clock, channel } = await openBroker(t, { engine }, { maxPriority: 5 });
    channel.sendToQueue('jobs', Buffer.from('low'), { expiration: 1000, headers: { a: [1] } });
    channel.sendToQueue('jobs', Buffer.from('high'), { priority: 5 });
    channel.nack(await channel.get('jobs'));
    await clock.advance(400);
    const waiting = await broker.peek('jobs');
    assert.deepEqual(waiting.map(summary), [
      { fields: { exchange: '', routingKey: 'jobs', redelivered: true }, body: 'high' },
      { fields: { exchange: '', routingKey: 'jobs', redelivered: false }, body: 'low', expiresIn: 600 },
    ]);
    assert.deepEqual(waiting[1].properties.headers, { a: [1] });
    waiting[0].content.fill(0);
    assert.deepEqual((await broker.peek('jobs', { limit: 1 })).map(bodyOf), ['high']);
    assert.deepEqual(await takeAll(channel, 'jobs'), ['high', 'low']);
  });

  test('unacked says who holds what and for how long, oldest first', async (t) => {
    const { broker, clock, channel } = await openBroker(t, { engine });
    const worker = await broker.connect({ clientProperties: { connection_name: 'worker' } });
    send(channel, 'jobs', 'a', 'b');
    await channel.get('jobs');
    await clock.advance(100);
    await receive(await worker.createChannel(), 'jobs', 1, { consumerTag: 'mine' });
    await clock.advance(50);
    const common = { fields: { exchange: '', routingKey: 'jobs', redelivered: false }, channel: 1, deliveryTag: 1 };
    assert.deepEqual((await broker.unacked('jobs')).map(summary), [
      { ...common, body: 'a', connection: 'in-process 1', heldFor: 150 },
      { ...common, body: 'b', connection: 'worker', consumerTag: 'mine', heldFor: 50 },
    ]);
    assert.deepEqual((await broker.unacked('jobs', { limit: 1 })).map(bodyOf), ['a']);
  });

  for (const method of ['peek', 'unacked']) {
    test(`${method} names a bad argument, and the broker goes on`, async (t) => {
      const { broker } = await openBroker(t, { engine });
      await assert.rejects(broker[method]('missing'), { name: 'Error', message: /no queue 'missing' in vhost '\/'/ });
      await assert.rejects(broker[method]('jobs', { vhost: 'other' }), /no vhost 'other'/);
      await assert.rejects(broker[method](), TypeError);
      await assert.rejects(broker[method]('jobs', { limit: -1 }), TypeError);
      assert.deepEqual(await broker[method]('jobs', { limit: Infinity }), []);
    });
  }

  test('stats counts without a listener, and memory goes back to nothing', async (t) => {
    const queueOptions = { deadLetterExchange: '', deadLetterRoutingKey: 'dead' };
    const { broker, channel } = await openBroker(t, { engine, memoryLimit: 1e6 }, queueOptions);
    await channel.assertQueue('dead');
    send(channel, 'missing', 'a');
    send(channel, 'jobs', 'x'.repeat(1000));
    await reject(channel);
    assert.ok((await broker.stats()).memoryUsed > 1000);
    await takeAll(channel, 'dead');
    const dropped = { ...NO_DROPS, unroutable: 1 };
    assert.deepEqual(await broker.stats(), {
      published: 2,
      deadLettered: 1,
      delayed: 0,
      connectionsOpened: 1,
      channelsOpened: 1,
      dropped,
      memoryUsed: 0,
      memoryLimit: 1e6,
    });
  });

  const requeue = async (channel) => channel.nack(await channel.get('jobs'));
  const wait = (_, clock) => clock.advance(10);
  for (const [reason, queueOptions, cause, deadLetterFailure] of [
    ['rejected', {}, reject],
    ['expired', { messageTtl: 10 }, wait],
    ['maxlen', { maxLength: 1 }, (channel) => send(channel, 'jobs', 'newer')],
    ['maxlen', { maxLength: 0, overflow: 'reject-publish' }, () => {}],
    ['delivery_limit', { arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': 0 } }, requeue],
    ['purged', {}, (channel) => channel.purgeQueue('jobs')],
    ['queue_deleted', {}, (channel) => channel.deleteQueue('jobs')],
    ['queue_deleted', { expires: 10 }, wait],
    ['rejected', { deadLetterExchange: 'missing' }, reject, 'no_exchange'],
    ['rejected', { deadLetterExchange: 'amq.direct' }, reject, 'no_route'],
    ['expired', { deadLetterExchange: '', messageTtl: 10 }, wait, 'cycle'],
  ]) {
    test(`a drop from ${JSON.stringify(queueOptions)} is reported and counted as ${reason}`, async (t) => {
      const { broker, clock, channel } = await openBroker(t, { engine }, queueOptions);
      const drops = [];
      broker.on('drop', (drop) => drops.push(summary(drop)));
      send(channel, 'jobs', 'a');
      await cause(channel, clock);
      await broker.idle();
      const drop = { reason, vhost: '/', queue: 'jobs', fields: { exchange: '', routingKey: 'jobs' }, body: 'a' };
      assert.deepEqual(drops, [deadLetterFailure ? { ...drop, deadLetterFailure } : drop]);
      assert.deepEqual((await broker.stats()).dropped, { ...NO_DROPS, [reason]: 1 });
    });
  }

  for (const [how, remove] of [
    ['off', (broker, listener) => broker.off('drop', listener)],
    ['removeAllListeners', (broker) => broker.removeAllListeners()],
  ]) {
    test(`a drop listener added after ${how} gets the drops from then on`, async (t) => {
      const { broker, channel } = await openBroker(t, { engine });
      const drops = [];
      const listener = (drop) => drops.push(summary(drop));
      remove(broker.on('drop', listener), listener);
      send(channel, 'missing', 'unheard');
      await broker.idle();
      broker.on('drop', listener);
      send(channel, 'missing', 'heard');
      await broker.idle();
      const fields = { exchange: '', routingKey: 'missing' };
      assert.deepEqual(drops, [{ reason: 'unroutable', vhost: '/', fields, body: 'heard' }]);
    });
  }

  test('every drop of a long purge is reported, in order', async (t) => {
    const { broker, channel } = await openBroker(t, { engine });
    const bodies = Array.from({ length: 5000 }, (_, index) => `${index}`);
    const dropped = [];
    broker.on('drop', (drop) => dropped.push(bodyOf(drop)));
    send(channel, 'jobs', ...bodies);
    await channel.purgeQueue('jobs');
    await broker.idle();
    assert.deepEqual(dropped, bodies);
  });
});
