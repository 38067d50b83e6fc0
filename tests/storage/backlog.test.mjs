// Backlogs larger than memory, and disk space.
import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { describe, test } from 'node:test';
import { onEachEngine } from '../support/broker.mjs';
import { next, receive } from '../support/observe.mjs';
import {
  numbered,
  numberOf,
  otherEngine,
  PERSISTENT,
  persist,
  range,
  Store,
  segmentFiles,
  shrinkSegments,
} from './store.mjs';

const memoryLimit = 1 << 20;
const COUNT = 1500;
const ALL = range(COUNT);
const QUICK = { timeout: 15_000 };
const DEAD_LETTERS = { deadLetterExchange: '', deadLetterRoutingKey: 'dead' };

onEachEngine((engine) => {
  for (const isReopened of [false, true]) {
    /** Six times the memory limit. */
    async function backlog(t, queueOptions) {
      const store = new Store(t);
      let opened = await store.openJobs(engine, { memoryLimit }, queueOptions);
      await opened.channel.assertQueue('dead');
      for (const number of ALL) {
        if (!opened.channel.sendToQueue('jobs', numbered(number, 4200), PERSISTENT))
          await next(opened.channel, 'drain');
      }
      await opened.channel.waitForConfirms();
      if (isReopened) {
        await opened.broker.close();
        opened = await store.open(otherEngine(engine), { memoryLimit });
      }
      assert.ok((await opened.broker.stats()).memoryUsed <= memoryLimit);
      return { ...opened, store };
    }

    describe(`a backlog ${isReopened ? 'that was reopened' : 'that has paged out'}`, () => {
      test('reaches a consumer in order, within the memory limit', QUICK, async (t) => {
        const { broker, channel } = await backlog(t);
        const seen = [];
        await channel.prefetch(20);
        await channel.consume('jobs', (message) => {
          seen.push(numberOf(message));
          channel.ack(message);
        });
        let most = 0;
        while (seen.length < COUNT && !t.signal.aborted) most = Math.max(most, (await broker.stats()).memoryUsed);
        assert.deepEqual(seen, ALL);
        assert.ok(most <= memoryLimit, `${most} bytes were in use`);
      });

      test('answers every get', QUICK, async (t) => {
        const { channel } = await backlog(t);
        for (const number of ALL) {
          const message = await channel.get('jobs', { noAck: true });
          assert.deepEqual([numberOf(message), message.fields.messageCount], [number, COUNT - number - 1]);
        }
        assert.equal(await channel.get('jobs'), false);
      });

      test('can be peeked at', QUICK, async (t) => {
        const { broker } = await backlog(t);
        assert.deepEqual((await broker.peek('jobs', { limit: 3 })).map(numberOf), [0, 1, 2]);
        assert.deepEqual((await broker.peek('jobs', { limit: Infinity })).map(numberOf), ALL);
      });

      test('can be held unacked, listed, and requeued in order', QUICK, async (t) => {
        const { broker, connection, channel } = await backlog(t);
        const holder = await connection.createChannel();
        await receive(holder, 'jobs', COUNT);
        assert.deepEqual((await broker.unacked('jobs', { limit: Infinity })).map(numberOf), ALL);
        await holder.close();
        assert.deepEqual((await receive(channel, 'jobs', COUNT, { noAck: true })).map(numberOf), ALL);
      });

      for (const [reason, queueOptions, cause] of [
        ['expired', { messageTtl: 1000 }, ({ clock }) => clock.advance(1000)],
        ['rejected', {}, ({ channel }) => receive(channel, 'jobs', COUNT).then(() => channel.nackAll(false))],
      ]) {
        test(`is dead-lettered in order when ${reason}`, QUICK, async (t) => {
          const opened = await backlog(t, { ...DEAD_LETTERS, ...queueOptions });
          await cause(opened);
          await opened.broker.idle();
          await opened.broker.close();
          const dead = await opened.store.peek(engine, 'dead');
          assert.deepEqual(dead.map(numberOf), ALL);
          assert.equal(dead.at(-1).properties.headers['x-first-death-reason'], reason);
          assert.deepEqual(await opened.store.peek(engine), []);
        });
      }

      test('loses nothing if the broker closes while it is being dead-lettered', QUICK, async (t) => {
        const { broker, channel, store } = await backlog(t, DEAD_LETTERS);
        await receive(channel, 'jobs', COUNT);
        channel.nackAll(false);
        await broker.close();
        const left = [...(await store.peek(engine, 'dead')), ...(await store.peek(engine))];
        assert.deepEqual(
          left.map(numberOf).sort((a, b) => a - b),
          ALL,
        );
      });

      for (const [reason, cause] of [
        ['purged', ({ channel }) => channel.purgeQueue('jobs')],
        ['queue_deleted', ({ channel }) => channel.deleteQueue('jobs')],
        ['expired', ({ clock }) => clock.advance(1000)],
      ]) {
        test(`reaches a drop listener whole when ${reason}`, QUICK, async (t) => {
          const opened = await backlog(t, { messageTtl: 1000 });
          const drops = [];
          opened.broker.on('drop', (drop) => drops.push(`${drop.reason} ${numberOf(drop)}`));
          await cause(opened);
          await opened.broker.idle();
          assert.deepEqual(
            drops,
            ALL.map((number) => `${reason} ${number}`),
          );
          assert.equal((await opened.broker.stats()).memoryUsed, 0);
        });
      }

      test('is purged for good with no listener', QUICK, async (t) => {
        const { broker, channel, store } = await backlog(t);
        assert.deepEqual(await channel.purgeQueue('jobs'), { messageCount: COUNT });
        await broker.close();
        assert.deepEqual(await store.peek(engine), []);
      });
    });
  }

  test('one old unacked message does not pin the disk, and is still there afterwards', QUICK, async (t) => {
    const segmentSize = 64 << 10;
    t.after(shrinkSegments(segmentSize));
    const store = new Store(t);
    const { broker, channel } = await store.openJobs(engine);
    await persist(channel, 'jobs', [numbered(7)]);
    await channel.get('jobs');
    await channel.consume('jobs', (message) => channel.ack(message));
    let most = 0;
    for (let round = 0; round < 150; round++) {
      await persist(channel, 'jobs', Array(32).fill(numbered(0, 1000)));
      await broker.idle();
      most = Math.max(
        most,
        segmentFiles(store.folder).reduce((sum, path) => sum + statSync(path).size, 0),
      );
    }
    assert.ok(most < 10 * segmentSize, `${most} bytes were on disk`);
    await broker.close();
    const left = await store.peek(otherEngine(engine));
    assert.deepEqual(
      left.map((message) => [numberOf(message), message.fields.redelivered]),
      [[7, true]],
    );
  });
});
