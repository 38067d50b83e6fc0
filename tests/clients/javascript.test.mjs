import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { AMQPWebSocketClient } from '@cloudamqp/amqp-client/amqp-websocket-client';
import { Connection, ConsumerStatus } from 'rabbitmq-client';
import { WebSocket } from 'ws';
import { depthOf, serve } from './serve.mjs';

// Node has one of its own from version 22.
globalThis.WebSocket ??= WebSocket;

/** Many frames at the 8,192 bytes that both clients ask for. */
const LARGE = Buffer.from(Array.from({ length: 200_000 }, (_, index) => index % 251));

describe('rabbitmq-client', { timeout: 30_000 }, () => {
  /** Closes the client before the broker, since it would reconnect for ever. */
  async function withClient(url, use) {
    const client = new Connection(url.replace('//', '//guest:guest@'));
    try {
      await use(client);
      await client.close();
    } finally {
      client.unsafeDestroy();
    }
  }

  it('publishes with confirms, and gets a requeued message again', async (t) => {
    const { broker, url } = await serve(t);
    const seen = [];
    await withClient(url, async (client) => {
      const queueOptions = { queue: 'jobs', durable: true };
      const publisher = client.createPublisher({ confirm: true, queues: [queueOptions] });
      await publisher.send('jobs', LARGE);
      let consumer;
      await new Promise((resolve, reject) => {
        consumer = client.createConsumer({ queue: 'jobs', queueOptions }, ({ body, redelivered }) => {
          seen.push({ redelivered, isIntact: LARGE.equals(body) });
          if (!redelivered) return ConsumerStatus.REQUEUE;
          resolve();
        });
        consumer.on('error', reject);
      });
      await Promise.all([consumer.close(), publisher.close()]);
    });
    assert.deepEqual(seen, [
      { redelivered: false, isIntact: true },
      { redelivered: true, isIntact: true },
    ]);
    assert.deepEqual(await depthOf(broker, 'jobs'), { ready: 0, unacked: 0 });
  });

  it('calls a server in the process through direct reply-to', async (t) => {
    const { broker, url } = await serve(t);
    const channel = await (await broker.connect()).createChannel();
    await channel.assertQueue('shout');
    const answer = ({ content, properties: { replyTo, correlationId } }) =>
      channel.sendToQueue(replyTo, Buffer.from(content.toString().toUpperCase()), { correlationId });
    await channel.consume('shout', answer, { noAck: true });
    await withClient(url, async (client) => {
      const rpc = client.createRPCClient({ confirm: true });
      const replies = await Promise.all(['one', 'two'].map((word) => rpc.send('shout', word)));
      assert.deepEqual(
        replies.map(({ body }) => body.toString()),
        ['ONE', 'TWO'],
      );
      await rpc.close();
    });
  });
});

describe('@cloudamqp/amqp-client over WebSocket', { timeout: 30_000 }, () => {
  async function open(t) {
    const { broker, url } = await serve(t, { protocol: 'http' });
    const client = await new AMQPWebSocketClient(url, '/', 'guest', 'guest').connect();
    const channel = await client.channel();
    await channel.queueDeclare('jobs');
    return { broker, client, channel };
  }

  it('publishes a body of 16 MiB, which it sends as one WebSocket message', async (t) => {
    const { broker, channel } = await open(t);
    await channel.confirmSelect();
    await channel.basicPublish('', 'jobs', Buffer.alloc(16 << 20));
    assert.equal((await broker.queues())[0].readyBytes, 16 << 20);
  });

  it('publishes with confirms, and consumes in order', async (t) => {
    const { broker, client, channel } = await open(t);
    await channel.confirmSelect();
    const sent = [LARGE, ...Array.from({ length: 200 }, (_, index) => Buffer.from(`job ${index}`))];
    for (const body of sent) await channel.basicPublish('', 'jobs', body, { headers: { share: 0.5 } });

    const received = [];
    await new Promise((resolve, reject) => {
      const take = (message) => received.push(message) === sent.length && resolve();
      channel.basicConsume('jobs', { noAck: false }, take).catch(reject);
    });
    assert.deepEqual(
      received.map(({ body }) => Buffer.from(body)),
      sent,
    );
    assert.equal(received[0].properties.headers.share, 0.5);
    await channel.basicAck(received.at(-1).deliveryTag, true);
    await client.close();
    assert.deepEqual(await depthOf(broker, 'jobs'), { ready: 0, unacked: 0 });
  });

  it('hears a refusal, and gives back what its channel held', async (t) => {
    const { broker, client, channel } = await open(t);
    await channel.basicPublish('', 'jobs', 'held');
    await channel.basicGet('jobs', { noAck: false });
    assert.deepEqual(await depthOf(broker, 'jobs'), { ready: 0, unacked: 1 });
    await assert.rejects(channel.queueDeclare('missing', { passive: true }), /NOT_FOUND - no queue 'missing'/);
    assert.deepEqual(await depthOf(broker, 'jobs'), { ready: 1, unacked: 0 });
    await client.close();
  });
});
