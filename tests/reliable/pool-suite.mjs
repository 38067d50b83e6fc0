import assert from 'node:assert/strict';
import { it } from 'node:test';
import { channelPool } from 'leveret/reliable';
import { ManualClock } from 'leveret/testing';
import { next } from '../support/observe.mjs';
import { until } from './network.mjs';
import { numbers, openScene, unique } from './scene.mjs';

export function poolSuite(broker) {
  it('keeps 25 idle channels, and counts the churn', async (t) => {
    const { connection, queue, take } = await openScene(t, broker);
    const pool = channelPool(connection);
    const [lent, releases] = [new Set(), []];
    const hold = (channel) => lent.add(channel) && new Promise((release) => releases.push(release));
    const loans = numbers(30).map(() => pool.use(hold));
    await until(() => lent.size === 30);
    assert.equal(pool.stats().inUse, 30);
    for (const release of releases) release();
    await Promise.all(loans);
    await pool.publish('', queue, 'reused');
    assert.deepEqual(pool.stats(), { idle: 25, inUse: 0, opened: 30, reused: 1, evicted: 5, lost: 0 });
    assert.deepEqual(await take(), ['reused']);
    await pool.close();
    for (const channel of lent) await assert.rejects(channel.checkQueue(queue), /Channel clos/);
    await assert.rejects(pool.use(assert.fail), /pool is closed/);
  });

  it('rejects an unroutable publish whose options are null', async (t) => {
    const pool = channelPool((await openScene(t, broker)).connection);
    await assert.rejects(pool.publish('', unique(), 'lost', null), { reason: 'returned' });
  });

  it('asks for no more channels during an outage than it has borrowers at once', async (t) => {
    const { connection, queue, take } = await openScene(t, broker);
    const [clock, held] = [new ManualClock(), []];
    const createConfirmChannel = () => new Promise((resolve) => held.push(resolve));
    const pool = channelPool({ createConfirmChannel }, { clock, confirmTimeout: 10 });
    for (let round = 0; round < 3; round++) {
      await Promise.all([assert.rejects(pool.publish('', queue, 'late'), { reason: 'timeout' }), clock.advance(10)]);
    }
    const publishing = pool.publish('', queue, 'in time');
    assert.equal(held.length, 1);
    held[0](await connection.createConfirmChannel());
    await publishing;
    assert.deepEqual(await take(), ['in time']);
  });

  it('replaces channels that an error or an outage has closed', async (t) => {
    const { unreliable, queue } = await openScene(t, broker);
    const { proxy, connection } = await unreliable();
    const pool = channelPool(connection, { channelCacheSize: 1 });
    await assert.rejects(
      pool.use((channel) => channel.checkQueue(unique())),
      /NOT_FOUND/,
    );
    await pool.publish('', queue, 'after an error');
    proxy.down();
    await next(connection, 'disconnect');
    proxy.up();
    await pool.publish('', queue, 'after an outage');
    assert.deepEqual(pool.stats(), { idle: 1, inUse: 0, opened: 3, reused: 0, evicted: 0, lost: 2 });
  });

  it('rejects each publish that is not confirmed, with the reason', async (t) => {
    const { unreliable, channel, queue, ready } = await openScene(t, broker);
    const { proxy, connection } = await unreliable();
    const clock = new ManualClock();
    const pool = channelPool(connection, { clock });
    const { queue: full } = await channel.assertQueue(unique(), { maxLength: 0, overflow: 'reject-publish' });
    await assert.rejects(pool.publish('', unique(), '', { mandatory: false }), {
      name: 'PublishError',
      reason: 'returned',
    });
    await assert.rejects(pool.publish('', 'half a pair \ud800', ''), { reason: 'returned' });
    await assert.rejects(pool.publish('', full, ''), { reason: 'nacked' });
    await assert.rejects(pool.publish(unique(), queue, ''), { reason: 'refused' });
    for (const [reason, cause] of Object.entries({ timeout: () => clock.advance(30_000), closed: proxy.down })) {
      proxy.up();
      await pool.use(() => channel.purgeQueue(queue));
      proxy.mute();
      const rejected = assert.rejects(pool.publish('', queue, ''), { reason });
      await until(ready);
      await cause();
      await rejected;
    }
  });
}
