// An object that is near its size limit, at it, or past it.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { connect } from 'leveret';
import { until } from '../network/setup.mjs';
import { Edge } from './edge.mjs';

const queue = 'backlog';
/** The flag lets the worker limit the size of its database. */
const settings = (variables) => ({
  compatibilityFlags: ['experimental'],
  variables: Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, String(value)])),
});

async function restart(edge, variables) {
  await edge.kill();
  await edge.start(settings(variables));
}

const blocked = async (edge) => (await edge.call('main', 'stats')).blocked;

/** Acks the whole backlog, and checks that the acks were stored. */
async function drain(edge, count) {
  assert.deepEqual(await edge.call('main', 'drain', { queue, count }), [0]);
  await edge.call('main', 'reopen', 1);
  assert.equal((await edge.call('main', 'queues'))[0].ready, 0);
}

describe("an object's size", { timeout: 120_000 }, () => {
  it("blocks publishers before the Free plan's 1 GB", async (context) => {
    const edge = await Edge.during(context, settings({ OTHER_DATA: 925e6 }));
    const count = await edge.call('main', 'fill', { queue, size: 500_000, most: 50 });
    assert.equal(await blocked(edge), 'low on disk');
    await drain(edge, count);
    await until(async () => !(await blocked(edge)));
  });

  it('can go past 1 GB with maxSize', async (context) => {
    const edge = await Edge.during(context, settings({ OTHER_DATA: 999e6, MAX_SIZE: 10e9 }));
    assert.equal(await edge.call('main', 'fill', { queue, size: 500_000, most: 10 }), 10);
  });

  it('never reaches a small maxSize', async (context) => {
    const edge = await Edge.during(context, settings({ MAX_SIZE: 8e6, FULL_AT: 8e6 }));
    const count = await edge.call('main', 'fill', { queue, size: 100_000, most: 100 });
    assert.ok(count > 40 && count < 80, `${count} messages fitted`);
    await drain(edge, count);
    await until(async () => !(await blocked(edge)));
  });

  it('past maxSize shrinks as it is drained', async (context) => {
    const edge = await Edge.during(context);
    await edge.call('main', 'publish', { queue, count: 240, size: 100_000 });
    await restart(edge, { MAX_SIZE: 8e6 });
    assert.equal(await blocked(edge), 'low on disk');
    await drain(edge, 240);
    await until(async () => !(await blocked(edge)));
  });

  it('of 3 GB shows a paid plan, so publishes and dead letters go on', async (context) => {
    const edge = await Edge.during(context, settings({ OTHER_DATA: 3e9 }));
    const channel = await (await connect(edge.socketUrl('main', 'trusted'))).on('error', () => {}).createChannel();
    await channel.assertQueue(queue);
    await channel.assertQueue('waiting', { messageTtl: 0, deadLetterExchange: '', deadLetterRoutingKey: queue });
    channel.sendToQueue('waiting', Buffer.from('job'), { persistent: true });
    await until(async () => (await channel.checkQueue(queue)).messageCount === 1);
    assert.equal(await blocked(edge), undefined);
  });

  for (const [count, size] of [
    [100_000, 4],
    [40_000, 200],
    [200, 100_000],
    [30, 2_000_000],
  ]) {
    it(`that has filled the database with bodies of ${size} bytes still lets it open and drain`, async (context) => {
      const edge = await Edge.during(context);
      await edge.call('main', 'publish', { queue, count, size });
      await restart(edge, { OTHER_DATA: 1e9 - count * size, FULL_AT: 1 });
      // This uses up what is left of the last page.
      await edge.call('main', 'reopen', 30);
      await drain(edge, count);
    });
  }

  it('that is limited below maxSize stops the broker once, and then lets it drain', async (context) => {
    const edge = await Edge.during(context, settings({ FULL_AT: 12e6 }));
    await assert.rejects(edge.call('main', 'fill', { queue, size: 100_000, most: 200 }));
    assert.equal(await blocked(edge), 'low on disk');
    await edge.call('main', 'reopen', 30);
    await drain(edge, (await edge.call('main', 'queues'))[0].ready);
    await until(async () => !(await blocked(edge)));
  });
});
