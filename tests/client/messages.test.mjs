import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { open, roundTrip, unique } from '../support/client.mjs';
import { bodyOf, next, receive, send } from '../support/observe.mjs';

const PROPERTIES = {
  contentType: 'text/plain',
  contentEncoding: 'utf-8',
  headers: { a: 1 },
  deliveryMode: 2,
  priority: 255,
  correlationId: 'é'.repeat(127),
  replyTo: 'answers',
  expiration: '60000',
  messageId: '',
  timestamp: 1_900_000_000_000,
  type: 'greeting',
  userId: 'guest',
  appId: 'app',
  clusterId: undefined,
};
const UNSET = { ...Object.fromEntries(Object.keys(PROPERTIES).map((key) => [key, undefined])), headers: {} };

test('a delivery has its fields, all 14 properties and a Buffer', async (t) => {
  const { channel, queue } = await open(t);
  send(channel, queue, 'a');
  const [message] = await receive(channel, queue, 1, { consumerTag: 'mine' });
  assert.deepEqual(message, {
    fields: { consumerTag: 'mine', deliveryTag: 1, redelivered: false, exchange: '', routingKey: queue },
    properties: UNSET,
    content: Buffer.from('a'),
  });
});

test('get gives false, or a message with a count in place of the consumer tag', async (t) => {
  const { channel, queue } = await open(t);
  assert.equal(await channel.get(queue), false);
  send(channel, queue, 'a', 'b');
  const { fields } = await channel.get(queue);
  assert.deepEqual(fields, { deliveryTag: 1, redelivered: false, exchange: '', routingKey: queue, messageCount: 1 });
});

test('a mandatory publish that reaches no queue is returned', async (t) => {
  const { channel } = await open(t);
  const routingKey = unique();
  for (const mandatory of [false, false, true])
    channel.publish('', routingKey, Buffer.from(`${mandatory}`), { mandatory });
  const fields = { replyCode: 312, replyText: 'NO_ROUTE', exchange: '', routingKey };
  assert.deepEqual(await next(channel, 'return'), [{ fields, properties: UNSET, content: Buffer.from('true') }]);
});

test('every property arrives', async (t) => {
  assert.deepEqual((await roundTrip(await open(t), PROPERTIES)).properties, PROPERTIES);
});

for (const [options, properties] of [
  [{ persistent: true, deliveryMode: 1 }, { deliveryMode: 2 }],
  [{ persistent: false, deliveryMode: 2 }, { deliveryMode: 1 }],
  [{ deliveryMode: true }, { deliveryMode: 2 }],
  [{ deliveryMode: false }, {}],
  [{ expiration: 60_000 }, { expiration: '60000' }],
  [
    { priority: 0, timestamp: 0 },
    { priority: 0, timestamp: 0 },
  ],
  [{ clusterId: 'c', immediate: true, unknown: 1 }, {}],
  [{ headers: null, correlationId: null }, {}],
  [{ CC: 'one', BCC: ['two'] }, { headers: { CC: ['one'] } }],
  [null, {}],
]) {
  test(`the publish options ${inspect(options)} give ${inspect(properties)}`, async (t) => {
    assert.deepEqual((await roundTrip(await open(t), options)).properties, { ...UNSET, ...properties });
  });
}

const typed = (type, value) => ({ '!': type, value });
const unchanged = (value) => [value, value];
const INTEGER_EDGES = [7, 15, 31, 52].flatMap((bits) => [2 ** bits - 1, 2 ** bits, -(2 ** bits), -(2 ** bits) - 1]);

for (const [name, sent, received] of [
  ['integers at the edge of each width', ...unchanged(INTEGER_EDGES)],
  ['fractions and numbers past int64', ...unchanged([0.1, -1.5, 2 ** 63, 1e300])],
  ['strings', ...unchanged(['', 'abc', 'naïve 🐇', 'x'.repeat(49), 'é'.repeat(20_000)])],
  ['strings that differ only in the middle', ...unchanged(['headAAAAtail', 'headBBBBtail', 'headAAAAtail'])],
  ['booleans, null and buffers', ...unchanged([true, false, null, Buffer.from([0, 255]), Buffer.alloc(0)])],
  ['nested tables and arrays', ...unchanged({ a: [[], {}, [{ b: 1 }]] })],
  ['inherited keys', Object.create({ inherited: 1 }), { inherited: 1 }],
  ['dates, maps and typed arrays', [new Date(), new Map([[1, 2]]), Int16Array.of(7)], [{}, {}, { 0: 7 }]],
  ['an own __proto__ key', ...unchanged(JSON.parse('{"__proto__":{"a":1}}'))],
  ['undefined in a table', { a: undefined, b: 1 }, { b: 1 }],
  ['timestamps and decimals', ...unchanged([typed('timestamp', 5), typed('decimal', { places: 2, digits: 314 })])],
  ['a table that holds a ! key', ...unchanged(typed('table', { '!': 'x' }))],
  ['an explicit table', typed('table', { a: 1 }), { a: 1 }],
  ...[
    ['byte int8', -128],
    ['unsignedbyte uint8', 255],
    ['short int16', -32_768],
    ['unsignedshort uint16', 65_535],
    ['int int32', -(2 ** 31)],
    ['unsignedint uint32', 2 ** 32 - 1],
    ['long int64', -(2 ** 53)],
    ['float', 1.5],
    ['double float64', 0.1],
  ].flatMap(([types, value]) => types.split(' ').map((type) => [`the type ${type}`, typed(type, value), value])),
]) {
  test(`headers carry ${name}`, async (t) => {
    const { properties } = await roundTrip(await open(t), { headers: { value: sent } });
    assert.deepEqual(properties.headers, { value: received });
  });
}

test('the caller may reuse the body and the headers at once', async (t) => {
  const { channel, queue } = await open(t);
  for (const size of [10, 4096, 300_000]) {
    const [content, headers] = [Buffer.alloc(size, 'a'), { list: [1], bytes: Buffer.from('a') }];
    const pending = roundTrip({ channel, queue }, { headers }, content);
    content.fill('b');
    headers.bytes.fill('b');
    headers.list.push(2);
    const message = await pending;
    assert.equal(bodyOf(message), 'a'.repeat(size));
    assert.deepEqual(message.properties.headers, { list: [1], bytes: Buffer.from('a') });
  }
});

test('changing a delivery changes neither the next one nor its own redelivery', async (t) => {
  const { channel, queue } = await open(t);
  send(channel, queue, 'a', 'a');
  const [first, second] = [await channel.get(queue), await channel.get(queue)];
  first.content.fill('b');
  first.properties.headers.touched = true;
  channel.nack(first);
  for (const message of [second, await channel.get(queue)]) {
    assert.deepEqual([bodyOf(message), message.properties.headers], ['a', {}]);
  }
});

test('kept bodies survive the deliveries that follow', async (t) => {
  const { channel, queue } = await open(t);
  const bodies = Array.from({ length: 1500 }, (_, index) => `${index} `.repeat(index % 400));
  send(channel, queue, ...bodies);
  assert.deepEqual((await receive(channel, queue, bodies.length, { noAck: true })).map(bodyOf), bodies);
});
