import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Broker } from 'leveret';
import { forward } from 'leveret/reliable';
import { bodyOf, next, send } from '../support/observe.mjs';
import { until } from './network.mjs';
import { numbers, openScene, unique } from './scene.mjs';

/** `broker` is the remote one. */
export function forwardSuite(broker) {
  async function setUp(t, bodies, remoteOptions) {
    const scene = await openScene(t, broker, remoteOptions);
    const home = await Broker.open('memory:');
    scene.atEnd(() => home.close());
    const local = await home.connect();
    const source = await local.createChannel();
    await source.assertQueue(scene.queue);
    send(source, scene.queue, ...bodies);
    const left = async () => (await home.queues()).reduce((sum, { ready, unacked }) => sum + ready + unacked, 0);
    const start = async (options, remote = scene.connection) =>
      scene.keep(await forward(local, scene.queue, remote, options));
    return { ...scene, source, left, start, drained: () => until(async () => (await left()) === 0) };
  }

  it('keeps the order across nacks', async (t) => {
    const { start, take } = await setUp(t, numbers(12), { maxLength: 3, overflow: 'reject-publish' });
    const { warnings } = await start();
    await until(() => warnings.length);
    const arrived = [];
    await until(async () => arrived.push(...(await take())) >= 12);
    assert.deepEqual(arrived, numbers(12));
    assert.equal(warnings[0][0].reason, 'nacked');
  });

  it('lets no small message pass a large one that is nacked', async (t) => {
    const bodies = ['a'.repeat(10), 'b'.repeat(100), 'c'];
    const full = { overflow: 'reject-publish', arguments: { 'x-max-length-bytes': 105 } };
    const { start, take, drained } = await setUp(t, bodies, full);
    await next(await start(), 'warning');
    const first = await take();
    await drained();
    assert.deepEqual([...first, ...(await take())], bodies);
  });

  for (const batchSize of [1, 10]) {
    it(`keeps the order across outages, ${batchSize} at a time`, async (t) => {
      const { start, unreliable, channel, queue, left, drained } = await setUp(t, numbers(200));
      const { proxy, connection } = await unreliable();
      proxy.down();
      await start({ batchSize }, connection);
      assert.equal(await left(), 200);
      const arrived = new Set();
      let cuts = 0;
      const onMessage = (message) => {
        if (arrived.add(bodyOf(message)).size < 45 * (cuts + 1)) return;
        cuts++;
        proxy.down();
        proxy.up();
      };
      await channel.consume(queue, onMessage, { noAck: true });
      proxy.up();
      await drained();
      await until(() => arrived.size === 200);
      assert.deepEqual([...arrived], numbers(200));
    });

    it(`loses nothing that the remote cannot route, ${batchSize} at a time`, async (t) => {
      const { start, channel, queue, left, drained, take } = await setUp(t, numbers(5));
      const exchange = unique();
      const { warnings } = await start({ exchange, batchSize });
      const warned = (reason) => until(() => warnings.some(([error]) => error.reason === reason));
      await warned('refused');
      await channel.assertExchange(exchange, 'direct');
      await warned('returned');
      assert.equal(await left(), 5);
      await channel.bindQueue(queue, exchange, queue);
      await drained();
      const arrived = await take();
      // The binding may come in the middle of a batch.
      assert.deepEqual(batchSize === 1 ? arrived : [...new Set(arrived)].sort(), numbers(5));
    });
  }

  it('keeps properties, and a second forwarder stands by until the first stops', async (t) => {
    const { start, source, channel, queue, drained, take } = await setUp(t, []);
    const { queue: other } = await channel.assertQueue(unique());
    const first = await start();
    await start({ routingKey: other });
    source.sendToQueue(queue, Buffer.from('one'), { messageId: 'm', headers: { mine: 1 }, CC: other });
    send(source, queue, 'two');
    await drained();
    const { properties } = await channel.get(queue);
    assert.deepEqual([properties.messageId, properties.headers, properties.deliveryMode], ['m', { mine: 1 }, 2]);
    await first.stop();
    send(source, queue, 'three');
    await drained();
    assert.deepEqual(await take(other), ['three']);
  });

  it('stops during an outage, and leaves the messages where they are', async (t) => {
    const { start, unreliable, source, queue } = await setUp(t, numbers(3));
    const { proxy, connection } = await unreliable();
    proxy.down();
    const forwarder = await start({}, connection);
    await next(connection, 'connect-failed');
    await forwarder.stop();
    assert.equal((await source.checkQueue(queue)).messageCount, 3);
  });
}
