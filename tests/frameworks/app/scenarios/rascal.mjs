import assert from 'node:assert/strict';
import { once } from 'node:events';
import rascal from 'rascal';
import { until, untilQueue } from './stage.mjs';

const deadLetterTo = (queue) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue });

async function withRascal({ url, vhost }, onMessage, use) {
  const retry = { min: 10, max: 10, delay: 10, strategy: 'linear' };
  const topology = {
    connection: { url, retry },
    exchanges: ['shop'],
    queues: {
      orders: { options: { arguments: deadLetterTo('failed') } },
      later: { options: { arguments: { ...deadLetterTo('orders'), 'x-message-ttl': 60_000 } } },
      failed: {},
    },
    bindings: ['shop[order.*] -> orders'],
    publications: { order: { exchange: 'shop', routingKey: 'order.new' }, later: { queue: 'later' } },
    subscriptions: { orders: { queue: 'orders', retry } },
  };
  const client = await rascal.BrokerAsPromised.create(rascal.withDefaultConfig({ vhosts: { [vhost]: topology } }));
  const errors = [];
  client.on('error', (error) => errors.push(error));
  try {
    (await client.subscribe('orders')).on('message', onMessage).on('error', (error) => errors.push(error));
    await use({ errors, publish: async (order) => once(await client.publish('order', order), 'success') });
  } finally {
    await client.shutdown();
  }
}

export default {
  async 'publishes with confirms, and subscribes again after a drop'(stage) {
    const items = [];
    const take = (_, { item }, ack) => {
      items.push(item);
      ack();
    };
    await withRascal(stage, take, async ({ errors, publish }) => {
      await publish({ item: 'tea' });
      await until(() => items.length === 1);
      await untilQueue(stage.broker, 'orders', { unacked: 0 });
      await stage.broker.dropConnections();
      await until(() => errors.length > 0);
      await publish({ item: 'jam' });
      await until(() => items.join() === 'tea,jam');
    });
  },

  async 'retries after a delay, and then dead-letters'(stage) {
    const { broker } = stage;
    const times = [];
    const fail = (_message, _order, nack) => {
      times.push(broker.clock.monotonic());
      nack(new Error('out of stock'), [
        { strategy: 'forward', publication: 'later', attempts: 1 },
        { strategy: 'nack' },
      ]);
    };
    await withRascal(stage, fail, async ({ publish }) => {
      await publish({ item: 'tea' });
      await untilQueue(broker, 'later', { ready: 1 });
      await broker.clock.advance(60_000);
      await untilQueue(broker, 'failed', { ready: 1 });
      assert.deepEqual(times, [0, 60_000]);
    });
  },

  'reports a nacked publish': (stage) =>
    withRascal(stage, assert.fail, async ({ publish }) => {
      await stage.broker.nackNext();
      await assert.rejects(publish({ item: 'tea' }), /nacked/);
    }),
};
