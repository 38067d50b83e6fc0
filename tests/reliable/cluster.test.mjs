import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Broker, connect } from 'leveret';
import { forward } from 'leveret/reliable';
import { bodyOf } from '../support/observe.mjs';
import { hasRabbitMq, needs } from '../support/outside.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { startCluster } from './cluster.mjs';
import { QUICK_RECOVERY, startProxy, until, urlAt } from './network.mjs';
import { collect, numbers } from './scene.mjs';

const COUNT = 1000;

it(
  'forwards into three RabbitMQ nodes, and loses nothing when one is killed',
  needs('RabbitMQ', hasRabbitMq()),
  async (t) => {
    const { nodes, stop } = await startCluster(3);
    const home = await Broker.open(`file:${scratchFolder(t)}`);
    const balancer = await startProxy(t, ...nodes.map((node) => node.port));
    const remote = await connect(balancer.url, QUICK_RECOVERY);
    try {
      // The first node declares the queue, so it is the queue's leader as well as the one that is connected to.
      await (await remote.createChannel()).assertQueue('readings', { arguments: { 'x-queue-type': 'quorum' } });
      const local = await home.connect();
      const source = await local.createConfirmChannel();
      await source.assertQueue('readings');
      for (const body of numbers(COUNT)) source.sendToQueue('readings', Buffer.from(body), { persistent: true });
      await source.waitForConfirms();
      const left = async () => (await home.queues()).reduce((sum, { ready, unacked }) => sum + ready + unacked, 0);

      const forwarder = await forward(local, 'readings', remote, { confirmTimeout: 5000 });
      const warnings = collect(forwarder, 'warning');
      await until(async () => (await left()) < COUNT * 0.7);
      await nodes[0].kill();
      assert.ok((await left()) > 0, 'the node died mid-flow');
      await until(async () => (await left()) === 0, 180_000);
      await forwarder.stop();

      const reader = await connect(urlAt(nodes[2].port));
      const arrived = [];
      await (await reader.createChannel()).consume('readings', (message) => arrived.push(bodyOf(message)), {
        noAck: true,
      });
      await until(() => arrived.includes(String(COUNT - 1)));
      await reader.close();
      assert.deepEqual([...new Set(arrived)], numbers(COUNT));
      t.diagnostic(
        `${arrived.length - COUNT} duplicates, after: ${warnings.map(([error]) => error.message).join('; ')}`,
      );
    } finally {
      await Promise.all([remote.close(), home.close()]);
      await stop();
    }
  },
);
