import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { test } from 'node:test';
import { open } from '../support/client.mjs';
import { bodyOf, next, receive, send, takeAll } from '../support/observe.mjs';

test("deliveries, returns and confirms come later, and outside the publisher's context", async (t) => {
  const storage = new AsyncLocalStorage();
  const { channel, queue } = await storage.run('connect', () => open(t, { confirm: true }));
  const seen = {};
  const note = (name) => () => {
    seen[name] = storage.getStore();
  };
  await storage.run('consume', () => channel.on('return', note('return')).consume(queue, note('delivery')));
  const delivered = next(channel, 'delivery');
  storage.run('publish', () => {
    channel.sendToQueue(queue, Buffer.from('a'), {}, note('confirm'));
    channel.sendToQueue('missing', Buffer.from('b'), { mandatory: true });
  });
  assert.deepEqual(seen, {});
  await Promise.all([delivered, channel.waitForConfirms()]);
  assert.deepEqual(seen, { delivery: 'connect', return: 'connect', confirm: 'connect' });
});

test('a consumer is never entered from its own publish or nack', async (t) => {
  const { channel, queue } = await open(t);
  const log = [];
  send(channel, queue, 'first');
  await new Promise((resolve) => {
    channel.consume(queue, (message) => {
      log.push('enter');
      if (log.length === 1) {
        channel.nack(message);
        send(channel, queue, 'second');
      }
      if (log.push('leave') === 6) resolve();
    });
  });
  assert.equal(log.join(' '), 'enter leave enter leave enter leave');
});

test('calls run in order, and a publish overtakes those that wait', async (t) => {
  const { channel, queue } = await open(t);
  const calls = [channel.get(queue), channel.get(queue), channel.get(queue)];
  send(channel, queue, 'a');
  assert.deepEqual(
    (await Promise.all(calls)).map((message) => message && bodyOf(message)),
    [false, 'a', false],
  );
});

test('publishes and acks made just before a channel closes count', async (t) => {
  const { connection, channel, queue } = await open(t);
  send(channel, queue, 'acked');
  channel.ack(await channel.get(queue));
  send(channel, queue, 'last');
  await channel.close();
  assert.deepEqual(await takeAll(await connection.createChannel(), queue), ['last']);
});

for (const [size, highWaterMark, firstFalse] of [
  [10, undefined, 2047],
  [4096, undefined, 1024],
  [10, 4, 7],
  [4096, 4, 4],
  [200_000, 8, 5],
]) {
  test(`with ${size} bytes and highWaterMark ${highWaterMark}, publish ${firstFalse} returns false`, async (t) => {
    const { connection, channel, queue } = await open(t, { channel: { highWaterMark } });
    const other = await connection.createChannel();
    const drained = t.mock.fn();
    channel.on('drain', drained);
    let count = 1;
    while (channel.sendToQueue(queue, Buffer.alloc(size)) && count < 5000) count++;
    assert.equal(count, firstFalse);
    assert.equal(other.sendToQueue(queue, Buffer.alloc(1)), true);
    await next(channel, 'drain');
    await receive(channel, queue, count + 1, { noAck: true });
    assert.equal(drained.mock.callCount(), 1);
  });
}

test('a publisher that waits for each drain loses nothing and keeps its order', async (t) => {
  const { channel, queue } = await open(t, { channel: { highWaterMark: 16 } });
  const bodies = Array.from({ length: 2000 }, (_, index) => `${index}`);
  const received = receive(channel, queue, bodies.length, { noAck: true });
  for (const body of bodies) if (!channel.sendToQueue(queue, Buffer.from(body))) await next(channel, 'drain');
  assert.deepEqual((await received).map(bodyOf), bodies);
});
