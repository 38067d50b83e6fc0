import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'amqp-connection-manager';
import { until, untilQueue } from './stage.mjs';

async function withWorker(url, use) {
  const manager = connect([url], { reconnectTimeInSeconds: 0.01 });
  const channel = manager.createChannel({ json: true, setup: (raw) => raw.assertQueue('jobs') });
  const send = (job) => channel.sendToQueue('jobs', job, { persistent: true });
  try {
    await channel.waitForConnect();
    await use({ manager, channel, send });
  } finally {
    await manager.close();
  }
}

export default {
  'connects by an object, and gets a message back': ({ broker, port, vhost, login }) =>
    withWorker({ hostname: '127.0.0.1', port, vhost, username: login, password: login }, async ({ channel, send }) => {
      await send({ id: 1 });
      const message = await new Promise((resolve) => channel.consume('jobs', resolve));
      assert.equal(`${message.content}`, '{"id":1}');
      channel.ack(message);
      await untilQueue(broker, 'jobs', { ready: 0, unacked: 0 });
    }),

  'reconnects after a drop, and gets its unacked message again': ({ broker, url }) =>
    withWorker(url, async ({ channel, send }) => {
      const seen = [];
      await channel.consume('jobs', ({ fields }) => seen.push(fields.redelivered));
      await send('a');
      await until(() => seen.length === 1);
      await broker.dropConnections();
      await until(() => seen.length === 2);
      assert.deepEqual(seen, [false, true]);
    }),

  'holds a publish while the broker is down': ({ broker, url }) =>
    withWorker(url, async ({ manager, send }) => {
      await send('before');
      const [[{ err }]] = await Promise.all([once(manager, 'connectFailed'), broker.stop()]);
      assert.equal(err.code, 'ECONNREFUSED');
      await Promise.all([send('during'), broker.start()]);
      const [{ vhost }] = await broker.queues();
      assert.equal((await broker.peek('jobs', { vhost })).map(({ content }) => content).join(), '"before","during"');
    }),

  'hears of a nack and of a block': ({ broker, url }) =>
    withWorker(url, async ({ manager, send }) => {
      await broker.nackNext();
      await assert.rejects(send('refused'), /nacked/);
      const blocked = once(manager, 'blocked');
      await broker.block();
      const sending = send('held');
      await blocked;
      await Promise.all([once(manager, 'unblocked'), broker.unblock(), sending]);
      await untilQueue(broker, 'jobs', { ready: 1 });
    }),
};
