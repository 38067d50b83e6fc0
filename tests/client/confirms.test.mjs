import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from '../support/client.mjs';
import { logEvents, next, send } from '../support/observe.mjs';

const BODY = Buffer.from('body');
const ROOM_FOR_ONE = { confirm: true, queue: { maxLength: 1, overflow: 'reject-publish' } };
const confirmOf = (channel, exchange, key, options) =>
  new Promise((resolve) => channel.publish(exchange, key, BODY, options, resolve));

test('each callback gets null once, before waitForConfirms resolves', async (t) => {
  const { channel, queue } = await open(t, { confirm: true });
  const calls = [];
  const expected = Array.from({ length: 3000 }, (_, index) => [index, null]);
  for (const [index] of expected) channel.sendToQueue(queue, BODY, {}, (...args) => calls.push([index, ...args]));
  await channel.waitForConfirms();
  assert.deepEqual(calls, expected);
});

test('a refused message is nacked, and both answers are events too', async (t) => {
  const { channel, queue } = await open(t, ROOM_FOR_ONE);
  const events = Promise.all([next(channel, 'ack'), next(channel, 'nack')]);
  assert.equal(await confirmOf(channel, '', queue), null);
  assert.deepEqual(await confirmOf(channel, '', queue), new Error('message nacked'));
  const [[ack], [nack]] = await events;
  assert.deepEqual(Object.keys(ack), ['deliveryTag', 'multiple']);
  assert.deepEqual([ack.deliveryTag, nack.deliveryTag, nack.requeue], [1, 2, true]);
});

test('a nack rejects only the waits that cover it', async (t) => {
  const { channel, queue } = await open(t, ROOM_FOR_ONE);
  send(channel, queue, 'fits');
  const before = channel.waitForConfirms();
  send(channel, queue, 'refused');
  await assert.rejects(channel.waitForConfirms(), { message: 'message nacked' });
  await before;
  send(channel, 'missing', 'unroutable');
  await channel.waitForConfirms();
});

test('a return comes before its confirm', async (t) => {
  const { channel } = await open(t, { confirm: true });
  const log = logEvents(channel, 'channel', ['return', 'ack']);
  assert.equal(await confirmOf(channel, '', 'missing', { mandatory: true }), null);
  assert.deepEqual(log, ['channel return', 'channel ack']);
});

test('a close that loses confirms fails their callbacks and every later wait', async (t) => {
  const { channel, queue } = await open(t, { confirm: true });
  channel.on('error', () => {});
  const confirms = [confirmOf(channel, 'missing', ''), confirmOf(channel, '', queue)];
  for (let i = 0; i < 3; i++) await assert.rejects(channel.waitForConfirms(), { message: 'channel closed' });
  assert.deepEqual(await Promise.all(confirms), Array(2).fill(new Error('channel closed')));
});

test('waitForConfirms resolves with nothing outstanding, also after a clean close', async (t) => {
  const { channel, queue } = await open(t, { confirm: true });
  await assert.doesNotReject(channel.waitForConfirms());
  await confirmOf(channel, '', queue);
  await channel.close();
  await assert.doesNotReject(channel.waitForConfirms());
});

test("a publish that throws does not take the next one's confirm", async (t) => {
  const { channel, queue } = await open(t, { confirm: true });
  const callback = t.mock.fn();
  assert.throws(() => channel.sendToQueue(queue, BODY, { priority: 256 }, callback), RangeError);
  assert.equal(await confirmOf(channel, '', queue), null);
  assert.equal(callback.mock.callCount(), 0);
});

test('a callback may publish the next message', async (t) => {
  const { channel, queue } = await open(t, { confirm: true });
  await new Promise((resolve) => {
    const publish = (left) => channel.sendToQueue(queue, BODY, {}, () => (left > 1 ? publish(left - 1) : resolve()));
    publish(20);
  });
  assert.equal((await channel.checkQueue(queue)).messageCount, 20);
});

test('a wait that starts in a callback sees the nacks that are still to be reported', async (t) => {
  const { channel, queue } = await open(t, ROOM_FOR_ONE);
  await confirmOf(channel, '', queue);
  const wait = new Promise((resolve) => channel.sendToQueue(queue, BODY, {}, () => resolve(channel.waitForConfirms())));
  send(channel, queue, 'refused too');
  await assert.rejects(wait, { message: 'message nacked' });
});
