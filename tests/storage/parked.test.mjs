import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onEachEngine } from '../support/broker.mjs';
import { numbered, numberOf, QUORUM, range, Store } from './store.mjs';

const LIMIT = 1 << 20;
const AT_LEAST_ONCE = {
  messageTtl: 1000,
  deadLetterExchange: 'graves',
  overflow: 'reject-publish',
  arguments: { ...QUORUM.arguments, 'x-dead-letter-strategy': 'at-least-once' },
};

onEachEngine((engine) => {
  test('parked dead letters leave memory, and arrive whole and in order', async (t) => {
    const { broker, channel, clock } = await new Store(t).openJobs(engine, { memoryLimit: LIMIT }, AT_LEAST_ONCE);
    broker.on('hint', () => {});
    for (const number of range(300)) {
      channel.sendToQueue('jobs', numbered(number, 10_000));
      await channel.waitForConfirms();
    }
    await clock.advance(5000);
    assert.equal((await broker.queues())[0].parked, 300);
    assert.ok((await broker.stats()).memoryUsed < LIMIT / 2);
    await channel.assertExchange('graves', 'fanout');
    await channel.bindQueue((await channel.assertQueue('dead')).queue, 'graves', '');
    await clock.advance(60_000);
    assert.deepEqual((await broker.peek('dead', { limit: Infinity })).map(numberOf), range(300));
  });
});
