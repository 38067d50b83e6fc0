import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { onEachEngine, openBroker } from '../support/broker.mjs';
import { bodyOf, logEvents, next, receive, send } from '../support/observe.mjs';

onEachEngine((engine) => {
  test('idle waits for what consumers set off', async (t) => {
    const { broker, channel } = await openBroker(t, { engine });
    let count = 0;
    await channel.consume('jobs', async (message) => {
      await null;
      channel.ack(message);
      if (++count < 2000) send(channel, 'jobs', 'again');
    });
    send(channel, 'jobs', 'first');
    await broker.idle();
    assert.equal(count, 2000);
  });

  test('close confirms what was sent, and ends connections with 320 and no error', async (t) => {
    const { broker, connection } = await openBroker(t, { engine });
    const channel = await connection.createConfirmChannel();
    const log = [];
    for (const [label, emitter] of Object.entries({ broker, connection, channel })) {
      logEvents(emitter, label, ['close', 'error'], log);
    }
    const closed = next(connection, 'close');
    for (let i = 0; i < 5000; i++) channel.sendToQueue('jobs', Buffer.alloc(500));
    await Promise.all([channel.waitForConfirms(), broker.close(), broker.close()]);
    assert.deepEqual(log, ['channel close', 'connection close', 'broker close']);
    assert.equal((await closed)[0].code, 320);
  });

  test('a closed broker refuses calls, and is idle', async (t) => {
    const { broker } = await openBroker(t, { engine });
    await broker[Symbol.asyncDispose]();
    for (const method of ['connect', 'queues', 'stats', 'peek', 'unacked']) {
      await assert.rejects(broker[method]('jobs'), { message: 'The broker is closed' });
    }
    await broker.idle();
  });

  test('a connection that is opening when the broker closes does not outlive it', async (t) => {
    const { broker } = await openBroker(t, { engine });
    const [connecting, closing] = [broker.connect(), broker.close()];
    await assert.rejects(
      connecting.then((connection) => closing.then(() => connection.createChannel())),
      /ConnectionClose|320/,
    );
  });

  test('a connection that dies with a backlog unsent hands over all of it', async (t) => {
    const { broker, connection, channel } = await openBroker(t, { engine });
    const other = await connection.on('error', () => {}).createChannel();
    const refused = other.checkQueue('missing').catch(() => {});
    for (let i = 0; i < 5000; i++) channel.sendToQueue('jobs', Buffer.alloc(500));
    await refused;
    assert.equal((await broker.queues())[0].ready, 5000);
  });

  test('a consumer that requeues for ever starves neither timers, other clients nor close', async (t) => {
    const { broker, channel } = await openBroker(t, { engine });
    let deliveries = 0;
    await channel.consume('jobs', (message) => {
      // The bound turns starvation into a failure instead of a hang.
      if (++deliveries < 2e6) channel.nack(message);
    });
    send(channel, 'jobs', 'a');
    await setTimeout(1);
    await (await (await broker.connect()).createChannel()).checkQueue('jobs');
    assert.ok((await broker.queues())[0].redelivered > 0);
    await broker.close();
    assert.ok(deliveries < 2e6);
  });

  test('bodies from empty to 16 MiB arrive whole', async (t) => {
    const { channel } = await openBroker(t, { engine });
    const bodies = [0, 1, 131_063, 131_064, 131_065, 0, 262_128, 16 << 20, 0].map((size) => randomBytes(size));
    for (const body of bodies) channel.sendToQueue('jobs', body);
    const messages = await receive(channel, 'jobs', bodies.length);
    for (const [index, body] of bodies.entries()) assert.ok(body.equals(messages[index].content), `body ${index}`);
  });

  test('a body past 16 MiB closes the channel, and the connection goes on', async (t) => {
    const { connection, channel } = await openBroker(t, { engine });
    channel.sendToQueue('jobs', Buffer.alloc((16 << 20) + 1));
    assert.equal((await next(channel, 'error'))[0].code, 406);
    assert.equal(await (await connection.createChannel()).get('jobs'), false);
  });

  test('busy connections each deliver all of their messages, in order', async (t) => {
    const { broker, channel } = await openBroker(t, { engine });
    const received = receive(channel, 'jobs', 6 * 500, { noAck: true });
    const publishers = await Promise.all(
      Array.from({ length: 6 }, async () => (await broker.connect()).createChannel()),
    );
    const bodiesOf = (id) => Array.from({ length: 500 }, (_, index) => `${id} ${index}`.padEnd(2000));
    for (const [id, publisher] of publishers.entries()) send(publisher, 'jobs', ...bodiesOf(id));
    const bodies = (await received).map(bodyOf);
    for (const id of publishers.keys())
      assert.deepEqual(
        bodies.filter((body) => body[0] === `${id}`),
        bodiesOf(id),
      );
  });
});
