import assert from 'node:assert/strict';
import { EventEmitter } from 'node:events';
import { test } from 'node:test';
import { library, open, target, unique } from '../support/client.mjs';
import { bodyOf, logEvents, next, receive, send, takeAll } from '../support/observe.mjs';

test('the default export and the named ones are the same', () => {
  for (const name of ['connect', 'credentials', 'IllegalOperationError']) {
    assert.ok(library[name]);
    assert.equal(library.default[name], library[name]);
  }
});

test('internal files are not exported', async () => {
  await assert.rejects(import(`${target.library}/lib/connect.js`), { code: 'ERR_PACKAGE_PATH_NOT_EXPORTED' });
});

test('credentials give their mechanism and response', () => {
  const { plain, amqplain, external } = library.credentials;
  const shown = (login) => [login.mechanism, login.response().toString('latin1'), login.username, login.password];
  assert.deepEqual(shown(plain('u', 'p')), ['PLAIN', '\0u\0p', 'u', 'p']);
  assert.deepEqual(shown(amqplain('u', 'p')), ['AMQPLAIN', '\x05LOGINS\0\0\0\x01u\x08PASSWORDS\0\0\0\x01p', 'u', 'p']);
  assert.deepEqual(shown(external()), ['EXTERNAL', '', undefined, undefined]);
});

test('a model and its channels share an emitter that has the server properties', async (t) => {
  const { connection, channel } = await open(t);
  assert.equal(channel.connection, connection.connection);
  assert.ok(channel.connection instanceof EventEmitter);
  const { product, capabilities } = channel.connection.serverProperties;
  assert.equal(typeof product, 'string');
  assert.equal(capabilities.publisher_confirms, true);
});

test('updateSecret resolves and emits update-secret-ok', async (t) => {
  const { connection } = await open(t);
  const log = logEvents(connection, 'model', ['update-secret-ok']);
  assert.equal(await connection.updateSecret(Buffer.from('guest'), 'renewal'), undefined);
  assert.deepEqual(log, ['model update-secret-ok']);
});

test('closing a connection closes its channels first, with no error', async (t) => {
  const { connection, channel } = await open(t);
  const log = logEvents(channel, 'channel', ['close', 'error'], logEvents(connection, 'model', ['close', 'error']));
  const closed = next(connection, 'close');
  assert.equal(await connection.close(), undefined);
  assert.deepEqual(log, ['channel close', 'model close']);
  assert.equal((await closed)[0], undefined);
});

test('queue calls resolve to their counts', async (t) => {
  const { channel, queue } = await open(t);
  assert.match(queue, /^amq\.gen-/);
  send(channel, queue, 'a', 'b');
  await channel.get(queue);
  assert.deepEqual(await channel.checkQueue(queue), { queue, messageCount: 1, consumerCount: 0 });
  assert.deepEqual(await channel.purgeQueue(queue), { messageCount: 1 });
  assert.deepEqual(await channel.deleteQueue(queue, { ifUnused: true, ifEmpty: true }), { messageCount: 0 });
});

test('exchange and binding calls route, and resolve to plain objects', async (t) => {
  const { channel, queue } = await open(t);
  const [outer, inner] = [unique(), unique()];
  assert.deepEqual(await channel.assertExchange(outer, 'topic'), { exchange: outer });
  await channel.assertExchange(inner, 'headers', { internal: true });
  assert.deepEqual(await channel.checkExchange(outer), {});
  assert.deepEqual(await channel.bindExchange(inner, outer, 'a.*'), {});
  assert.deepEqual(await channel.bindQueue(queue, inner, '', { kind: 'x' }), {});
  channel.publish(outer, 'a.b', Buffer.from('match'), { headers: { kind: 'x' } });
  channel.publish(outer, 'a.b', Buffer.from('other'), { headers: { kind: 'y' } });
  assert.deepEqual(await channel.unbindExchange(inner, outer, 'a.*'), {});
  channel.publish(outer, 'a.b', Buffer.from('late'), { headers: { kind: 'x' } });
  assert.deepEqual(await channel.unbindQueue(queue, inner, '', { kind: 'x' }), {});
  assert.deepEqual(await takeAll(channel, queue), ['match']);
  for (const name of [outer, inner]) assert.deepEqual(await channel.deleteExchange(name, { ifUnused: true }), {});
});

for (const [option, argument, value, other] of [
  ['messageTtl', 'x-message-ttl', 5000, 1],
  ['expires', 'x-expires', 60_000, 1],
  ['deadLetterExchange', 'x-dead-letter-exchange', '', 'other'],
  ['deadLetterRoutingKey', 'x-dead-letter-routing-key', 'late', 'other'],
  ['maxLength', 'x-max-length', 0, 1],
  ['maxPriority', 'x-max-priority', 5, 1],
  ['overflow', 'x-overflow', 'reject-publish', 'drop-head'],
  ['queueMode', 'x-queue-mode', 'lazy', 'default'],
]) {
  test(`the queue option ${option} overrides ${argument}`, async (t) => {
    const { channel } = await open(t);
    channel.on('error', () => {});
    const queue = unique();
    const declare = (given, options) => {
      const args = { 'x-dead-letter-exchange': 'dead', [argument]: given };
      return channel.assertQueue(queue, { exclusive: true, arguments: args, ...options });
    };
    await declare(other, { [option]: value });
    await declare(value);
    await assert.rejects(declare(other), { code: 406, message: new RegExp(`inequivalent arg '${argument}'`) });
  });
}

for (const [kind, args] of [
  ['Queue', []],
  ['Exchange', ['direct']],
]) {
  test(`assert${kind} is durable by default`, async (t) => {
    const { connection, channel } = await open(t);
    const name = unique();
    await channel[`assert${kind}`](name, ...args);
    const other = (await connection.createChannel()).on('error', () => {});
    await assert.rejects(other[`assert${kind}`](name, ...args, { durable: false }), /inequivalent arg 'durable'/);
    await channel[`delete${kind}`](name);
  });
}

test('alternateExchange takes what its exchange cannot route', async (t) => {
  const { channel, queue } = await open(t);
  const [main, spare] = [unique(), unique()];
  await channel.assertExchange(spare, 'fanout', { autoDelete: true });
  await channel.assertExchange(main, 'direct', { alternateExchange: spare });
  await channel.bindQueue(queue, spare, '');
  channel.publish(main, 'nowhere', Buffer.from('saved'));
  assert.deepEqual(await takeAll(channel, queue), ['saved']);
  await channel.deleteExchange(main);
});

for (const [name, settle, left] of [
  ['ack', (channel, second) => channel.ack(second), ['a', 'c']],
  ['ack with allUpTo', (channel, second) => channel.ack(second, true), ['c']],
  ['ackAll', (channel) => channel.ackAll(), []],
  ['nack', (channel, second) => channel.nack(second), ['a', 'b', 'c']],
  ['nack without requeue', (channel, second) => channel.nack(second, false, false), ['a', 'c']],
  ['nack with allUpTo', (channel, second) => channel.nack(second, true, false), ['c']],
  ['nackAll', (channel) => channel.nackAll(), ['a', 'b', 'c']],
  ['nackAll without requeue', (channel) => channel.nackAll(false), []],
  ['reject', (channel, second) => channel.reject(second), ['a', 'b', 'c']],
  ['reject without requeue', (channel, second) => channel.reject(second, false), ['a', 'c']],
]) {
  test(`${name} reads only the delivery tag, and leaves [${left}]`, async (t) => {
    const { channel, queue } = await open(t);
    send(channel, queue, 'a', 'b', 'c');
    for (let i = 0; i < 3; i++) await channel.get(queue);
    assert.equal(settle(channel, { fields: { deliveryTag: 2 } }), undefined);
    assert.deepEqual(await channel.recover(), {});
    assert.deepEqual((await takeAll(channel, queue)).sort(), left);
  });
}

for (const method of ['prefetch', 'qos']) {
  test(`${method} limits a consumer`, async (t) => {
    const { channel, queue } = await open(t);
    assert.deepEqual(await channel[method](2, false), {});
    send(channel, queue, 'a', 'b', 'c');
    await receive(channel, queue, 2);
    assert.equal((await channel.checkQueue(queue)).messageCount, 1);
  });
}

test('consume and cancel resolve to the tag, and a cancelled consumer gets no more', async (t) => {
  const { channel, queue } = await open(t);
  const consumer = t.mock.fn();
  assert.deepEqual(await channel.consume(queue, consumer, { consumerTag: 'mine' }), { consumerTag: 'mine' });
  assert.deepEqual(await channel.cancel('mine'), { consumerTag: 'mine' });
  send(channel, queue, 'a');
  assert.deepEqual(await takeAll(channel, queue), ['a']);
  assert.equal(consumer.mock.callCount(), 0);
});

test('the consumer with the higher priority is served', async (t) => {
  const { channel, queue } = await open(t);
  await channel.consume(queue, () => {});
  await channel.consume(queue, () => {}, { consumerTag: 'high', priority: 5 });
  send(channel, queue, 'a');
  assert.equal((await next(channel, 'delivery'))[0].fields.consumerTag, 'high');
});

test('an exclusive consumer keeps others out', async (t) => {
  const { channel, queue } = await open(t);
  await channel.on('error', () => {}).consume(queue, () => {}, { exclusive: true });
  await assert.rejects(receive(channel, queue, 1), { code: 403 });
});

test('a cancel by the broker calls the consumer with null, and then emits cancel', async (t) => {
  const { channel, queue } = await open(t);
  const seen = [];
  await channel.consume(queue, (message) => seen.push(message), { consumerTag: 'mine' });
  const cancelled = next(channel, 'cancel');
  await channel.deleteQueue(queue);
  assert.deepEqual(await cancelled, [{ consumerTag: 'mine', nowait: true }]);
  assert.deepEqual(seen, [null]);
});

test('removeAllListeners does not stop a channel or a model from closing', async (t) => {
  const { connection, channel } = await open(t);
  assert.equal(await channel.removeAllListeners().close(), undefined);
  assert.equal(await connection.removeAllListeners().close(), undefined);
});

test('sendToQueue goes through publish, which instrumentation wraps', async (t) => {
  for (const confirm of [false, true]) {
    const { channel, queue } = await open(t, { confirm });
    const publish = t.mock.method(channel, 'publish');
    send(channel, queue, 'a');
    assert.deepEqual(publish.mock.calls[0].arguments.slice(0, 3), ['', queue, Buffer.from('a')]);
  }
});

test('direct reply-to carries an answer back', async (t) => {
  const { channel, queue } = await open(t);
  const reply = receive(channel, 'amq.rabbitmq.reply-to', 1, { noAck: true });
  await channel.consume(queue, (request) => send(channel, request.properties.replyTo, 'pong'), { noAck: true });
  channel.sendToQueue(queue, Buffer.from('ping'), { replyTo: 'amq.rabbitmq.reply-to' });
  assert.deepEqual((await reply).map(bodyOf), ['pong']);
});
