import assert from 'node:assert/strict';
import { test } from 'node:test';
import { library, open, roundTrip, target } from '../support/client.mjs';
import { logEvents, next, send, takeAll } from '../support/observe.mjs';
import { runProgram } from '../support/program.mjs';

const BODY = Buffer.from('body');
const NO_QUEUE = `404 (NOT-FOUND) with message "NOT_FOUND - no queue 'missing' in vhost '/'"`;
const shapeOf = (error) => ({ message: error.message, ...error });
const illegal = (message) => (error) => {
  assert.ok(error instanceof library.IllegalOperationError && error instanceof Error);
  assert.deepEqual([error.name, error.message], ['IllegalOperationError', message]);
  assert.match(error.stackAtStateChange, /^Stack capture: /);
  return true;
};

test('a refused call rejects after error and close, and so do the calls behind it', async (t) => {
  const { channel, queue } = await open(t);
  const log = logEvents(channel, 'channel', ['error', 'close']);
  const emitted = next(channel, 'error');
  const calls = [channel.checkQueue('missing'), channel.checkQueue(queue), channel.get(queue)];
  calls[0].catch(() => log.push('rejected'));
  const [refused, ...behind] = (await Promise.allSettled(calls)).map(({ reason }) => shapeOf(reason));
  const fields = { code: 404, classId: 50, methodId: 10 };
  assert.deepEqual(refused, { message: `Operation failed: QueueDeclare; ${NO_QUEUE}`, ...fields });
  assert.deepEqual(shapeOf((await emitted)[0]), { message: `Channel closed by server: ${NO_QUEUE}`, ...fields });
  assert.deepEqual(behind, Array(2).fill({ message: 'Channel ended, no reply will be forthcoming' }));
  assert.deepEqual(log, ['channel error', 'channel close', 'rejected']);
});

test('a refused ack gives its error to the call that is waiting', async (t) => {
  const { channel, queue } = await open(t);
  channel.on('error', () => {}).ack({ fields: { deliveryTag: 7 } });
  assert.deepEqual(await channel.checkQueue(queue).catch(shapeOf), {
    message:
      'Channel closed by server: 406 (PRECONDITION-FAILED) with message "PRECONDITION_FAILED - unknown delivery tag 7"',
    code: 406,
    classId: 60,
    methodId: 80,
  });
});

test('a refused publish closes only its channel', async (t) => {
  const { connection, channel, queue } = await open(t);
  channel.publish('missing', '', BODY);
  assert.deepEqual(shapeOf((await next(channel, 'error'))[0]), {
    message: `Channel closed by server: 404 (NOT-FOUND) with message "NOT_FOUND - no exchange 'missing' in vhost '/'"`,
    code: 404,
    classId: 60,
    methodId: 40,
  });
  assert.equal(await (await connection.createChannel()).get(queue), false);
});

test("a close that crosses the broker's resolves, and the channel number can be used again", async (t) => {
  const { connection, channel, queue } = await open(t);
  channel.on('error', () => {}).publish('missing', '', BODY);
  await channel.close();
  assert.equal(await (await connection.createChannel()).get(queue), false);
});

test('a connection error emits error, closes the channels and then emits close', async (t) => {
  const { connection, channel } = await open(t);
  const log = logEvents(channel, 'channel', ['error', 'close'], logEvents(connection, 'model', ['error', 'close']));
  const closed = next(connection, 'close');
  const consume = () => channel.consume('', () => {}, { consumerTag: 'twice' });
  await consume();
  await assert.rejects(consume(), { message: 'Channel ended, no reply will be forthcoming' });
  assert.deepEqual(shapeOf((await closed)[0]), {
    message: `Connection closed: 530 (NOT-ALLOWED) with message "NOT_ALLOWED - attempt to reuse consumer tag 'twice'"`,
    code: 530,
  });
  assert.deepEqual(log, ['model error', 'channel close', 'model close']);
});

test('a channel that is closing or closed refuses every call', async (t) => {
  const { channel, queue } = await open(t);
  const message = { fields: { deliveryTag: 1 } };
  const refusesAll = (text) => {
    assert.throws(() => channel.sendToQueue(queue, BODY), illegal(text));
    for (const name of ['ack', 'nack', 'reject', 'ackAll', 'nackAll']) {
      assert.throws(() => channel[name](message), illegal(text));
    }
    const names = ['assertQueue', 'checkQueue', 'get', 'consume', 'cancel', 'recover', 'close'];
    return Promise.all(names.map((name) => assert.rejects(channel[name](queue), illegal(text))));
  };
  await Promise.all([channel.close(), refusesAll('Channel closing')]);
  await refusesAll('Channel closed');
});

test('a connection that is closing or closed refuses every call', async (t) => {
  const { connection, channel, queue } = await open(t);
  const closing = connection.close();
  assert.throws(() => channel.sendToQueue(queue, BODY), illegal('Connection closing'));
  await Promise.all([closing, assert.rejects(connection.createChannel(), illegal('Connection closing'))]);
  await assert.rejects(connection.createChannel(), illegal('Connection closed (by client)'));
  await assert.rejects(connection.close(), illegal('Connection closed (by client)'));
  assert.throws(() => channel.sendToQueue(queue, BODY), illegal('Channel closed'));
});

const wrongType = (field) => `Field '${field}' is the wrong type; must be a string (up to 255 chars)`;
const header = (value) => ({ headers: { value } });

for (const [what, options, name, message, content = BODY] of [
  ['a string body', {}, 'TypeError', 'content is not a buffer', 'text'],
  ['a null body', {}, 'TypeError', 'content is not a buffer', null],
  ['a numeric correlationId', { correlationId: 1 }, 'TypeError', wrongType('correlationId')],
  ['a messageId of 256 bytes', { messageId: 'é'.repeat(128) }, 'TypeError', wrongType('messageId')],
  ['priority 256', { priority: 256 }, 'RangeError'],
  ['a fractional timestamp', { timestamp: 1.5 }, 'RangeError'],
  ['headers over 64 KiB', header('x'.repeat(65_536)), 'RangeError'],
  ['a bigint header', header(1n), 'TypeError', 'Unknown type to encode: bigint'],
  ['a function header', header(() => {}), 'TypeError', 'Unknown type to encode: function'],
  ['undefined in an array', header([undefined]), 'TypeError', 'Unknown type to encode: undefined'],
  ['an unknown explicit type', header({ '!': 'huge', value: 1 }), 'TypeError', 'Unknown type to encode: huge'],
  ['an int8 out of range', header({ '!': 'int8', value: 128 }), 'RangeError'],
  ['a number typed as a string', header({ '!': 'string', value: 5 }), 'TypeError'],
]) {
  test(`publish throws for ${what}, and sends nothing`, async (t) => {
    const { channel, queue } = await open(t);
    send(channel, queue, 'before');
    assert.throws(() => channel.sendToQueue(queue, content, options), message ? { name, message } : { name });
    send(channel, queue, 'after');
    assert.deepEqual(await takeAll(channel, queue), ['before', 'after']);
  });
}

test('a channel error that nobody hears becomes a connection error', async (t) => {
  const { connection, channel } = await open(t);
  const log = logEvents(channel, 'channel', ['close'], logEvents(connection, 'model', ['error', 'close']));
  const events = Promise.all([next(connection, 'error'), next(connection, 'close')]);
  await assert.rejects(channel.checkQueue('missing'), { code: 404 });
  const [[error]] = await events;
  assert.equal(error.message, `Channel closed by server: ${NO_QUEUE}`);
  assert.deepEqual(log, ['model error', 'channel close', 'model close']);
});

test('a connection error that nobody hears is uncaught', async () => {
  const { code, stderr } = await runProgram(async ({ library, url }) => {
    const connection = await (await import(library)).connect(url);
    (await connection.createChannel()).checkQueue('missing').catch(() => {});
  }, target);
  assert.equal(code, 1);
  assert.match(stderr, /Channel closed by server: 404/);
});

test('a consumer that throws closes its channel with 541, and the message goes back', async (t) => {
  const { connection, channel, queue } = await open(t);
  const thrown = new Error('bad job');
  const log = logEvents(channel, 'channel', ['error', 'close']);
  const consumer = t.mock.fn(() => {
    throw thrown;
  });
  await channel.consume(queue, consumer);
  send(channel, queue, 'a', 'b');
  assert.equal((await next(channel, 'error'))[0], thrown);
  assert.equal(thrown.code, 541);
  assert.deepEqual(await takeAll(await connection.createChannel(), queue), ['a', 'b']);
  assert.deepEqual(log, ['channel error', 'channel close']);
  assert.equal(consumer.mock.callCount(), 1);
});

for (const [event, cause] of [
  ['delivery', (channel, queue, fail) => channel.consume(queue, fail).then(() => send(channel, queue, 'a'))],
  ['return', (channel, _, fail) => channel.on('return', fail).sendToQueue('missing', BODY, { mandatory: true })],
  ['ack', (channel, queue, fail) => channel.sendToQueue(queue, BODY, {}, fail)],
  ['cancel', (channel, queue, fail) => channel.consume(queue, fail).then(() => channel.deleteQueue(queue))],
]) {
  test(`handler-error takes what is thrown during ${event}, and the channel stays open`, async (t) => {
    const { channel, queue } = await open(t, { confirm: true });
    const thrown = new Error('bad handler');
    const handled = next(channel, 'handler-error');
    await cause(channel, queue, () => {
      throw thrown;
    });
    assert.deepEqual(await handled, [thrown, event]);
    const other = await channel.assertQueue('', { exclusive: true });
    assert.deepEqual((await roundTrip({ channel, queue: other.queue })).content, BODY);
  });
}

test("a model's handler-error takes what its listeners throw", async (t) => {
  const { connection } = await open(t);
  const thrown = new Error('bad listener');
  const handled = next(connection, 'handler-error');
  connection.on('close', () => {
    throw thrown;
  });
  await connection.close();
  assert.deepEqual(await handled, [thrown, 'close']);
});

test("an async consumer's rejection is unhandled, and closes nothing", async () => {
  const { lines } = await runProgram(async ({ library, url }) => {
    const connection = await (await import(library)).connect(url);
    const channel = await connection.createChannel();
    const { queue } = await channel.assertQueue('', { exclusive: true });
    await channel.consume(queue, () => Promise.reject(new Error('bad job')));
    channel.sendToQueue(queue, Buffer.from('a'));
    console.log((await new Promise((resolve) => process.once('unhandledRejection', resolve))).message);
    console.log((await channel.checkQueue(queue)).consumerCount);
    await connection.close();
  }, target);
  assert.deepEqual(lines, ['bad job', '1']);
});
