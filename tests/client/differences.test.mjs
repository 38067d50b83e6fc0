// What amqplib on RabbitMQ does otherwise, or does only most of the time.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { openBroker } from '../support/broker.mjs';
import { roundTrip } from '../support/client.mjs';
import { bodyOf, send } from '../support/observe.mjs';

test('a Uint8Array is a body', async (t) => {
  const { channel } = await openBroker(t);
  const message = await roundTrip({ channel, queue: 'jobs' }, {}, Uint8Array.of(1, 2, 3, 4).subarray(1, 3));
  assert.deepEqual(message.content, Buffer.from([2, 3]));
});

test('a Uint8Array in a table is bytes', async (t) => {
  const { channel } = await openBroker(t);
  const message = await roundTrip({ channel, queue: 'jobs' }, { headers: { key: Uint8Array.of(7) } });
  assert.deepEqual(message.properties.headers.key, Buffer.from([7]));
});

test('a bad argument fails only its own call', async (t) => {
  const { channel } = await openBroker(t);
  const message = "Field 'queue' is the wrong type; must be a string (up to 255 chars)";
  const refused = () => assert.rejects(channel.assertQueue(5), { name: 'TypeError', message });
  const [, first, , second] = await Promise.all([refused(), channel.get('jobs'), refused(), channel.get('jobs')]);
  assert.deepEqual([first, second], [false, false]);
});

test('a waiting message is delivered before consume resolves', async (t) => {
  const { channel } = await openBroker(t);
  const bodies = [];
  send(channel, 'jobs', 'a');
  await channel.consume('jobs', (message) => bodies.push(bodyOf(message)));
  assert.deepEqual(bodies, ['a']);
});

test('publishes made just before a connection closes arrive', async (t) => {
  const { broker, connection, channel } = await openBroker(t);
  for (let i = 0; i < 20_000; i++) channel.sendToQueue('jobs', Buffer.alloc(100));
  await connection.close();
  assert.equal((await broker.queues())[0].ready, 20_000);
});

test('a number takes the narrowest wire type', async (t) => {
  const { broker } = await openBroker(t);
  // A refusal of the argument is where the broker names the type that it got.
  for (const [value, type] of [
    [127, 'byte'],
    [128, 'short'],
    [2 ** 15, 'signedint'],
    [2 ** 31, 'long'],
    [0.5, 'double'],
  ]) {
    const channel = (await (await broker.connect()).createChannel()).on('error', () => {});
    await assert.rejects(
      channel.assertQueue('typed', { deadLetterExchange: value }),
      new RegExp(`invalid type '${type}'`),
    );
  }
});

test('NaN and infinity travel as doubles', async (t) => {
  const { channel } = await openBroker(t);
  const headers = { values: [Number.NaN, Infinity] };
  assert.deepEqual((await roundTrip({ channel, queue: 'jobs' }, { headers })).properties.headers, headers);
});
