// What a broker needs, in memory, at opening and on disk, does not follow the depth of a backlog.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { readyCounts } from '../support/backlog.mjs';
import { onEachEngine } from '../support/broker.mjs';
import { drain, ENDINGS, MEMORY_LIMIT, openPaged, pour, SEGMENT_SIZE } from '../support/paged.mjs';
import { numbered, numberOf, persist, range, Store, segmentFiles, shrinkSegments } from './store.mjs';

const [SHALLOW, DEEP] = [20_000, 80_000];
const HOUR = 3_600_000;

const SHAPES = {
  'a plain queue': {},
  priorities: {
    queueOptions: { maxPriority: 3 },
    optionsOf: (number) => ({ priority: number % 4 }),
    order: (a, b) => (b % 4) - (a % 4) || a - b,
  },
  'scattered TTLs': { optionsOf: (number) => ({ expiration: HOUR + ((number * 7919) % HOUR) }) },
  'fan-out': { queues: ['jobs', 'second', 'third'] },
};

onEachEngine((engine) => {
  /** The memory in use, and for each ending what the next broker reads and uses up to its first delivery. */
  async function costsOf(opened) {
    await opened.broker.idle();
    const costs = { memory: (await opened.broker.stats()).memoryUsed };
    for (const ending of ENDINGS.toReversed()) {
      const next = await opened.reopen(ending);
      costs[`reading when ${ending}`] = next.storage.bytesRead;
      await next.channel.get('jobs');
      costs[`reading for a delivery when ${ending}`] = next.storage.bytesRead;
      costs[`memory when ${ending}`] = (await next.broker.stats()).memoryUsed;
    }
    return costs;
  }

  for (const [shape, { queues = ['jobs'], queueOptions, optionsOf, order }] of Object.entries(SHAPES)) {
    test(`with ${shape}, four times the backlog costs no more, and comes out in order`, async (t) => {
      let opened = await openPaged(t, engine);
      for (const queue of queues) {
        await opened.channel.assertQueue(queue, queueOptions);
        await opened.channel.bindQueue(queue, 'amq.fanout', '');
      }
      await pour(opened.channel, '', SHALLOW, { exchange: 'amq.fanout', optionsOf });
      const shallow = await costsOf(opened);
      opened = await opened.reopen();
      await pour(opened.channel, '', DEEP - SHALLOW, { exchange: 'amq.fanout', first: SHALLOW, optionsOf });
      const deep = await costsOf(opened);
      // The costs swing with the time since the last checkpoint, but by less than five bytes for each added message.
      for (const [what, bytes] of Object.entries(deep)) {
        assert.ok(bytes < shallow[what] + 2 * SEGMENT_SIZE, `${what}: ${shallow[what]} bytes, and then ${bytes}`);
      }
      assert.ok(deep.memory <= MEMORY_LIMIT);

      opened = await opened.reopen();
      assert.deepEqual(await drain(opened, queues.at(-1)), order ? range(DEEP).sort(order) : range(DEEP));
    });
  }

  test('an idle backlog is not written again beside a busy queue, and disk use stays bounded', async (t) => {
    const opened = await openPaged(t, engine);
    const { broker, storage, clock, channel } = opened;
    for (const queue of ['idle', 'busy']) await channel.assertQueue(queue);
    await channel.consume('busy', (message) => channel.ack(message));
    async function beBusy(rounds, beforeEach) {
      let most = 0;
      for (const round of range(rounds)) {
        await beforeEach?.(round);
        await pour(channel, 'busy', 50, { size: 1000 });
        await clock.advance(100);
        await broker.idle();
        most = Math.max(most, storage.used);
      }
      return most;
    }
    // The backlog starts out spread thinly among the busy queue's messages, so the cleaner has to gather it.
    const marked = { optionsOf: () => ({ type: 'left waiting' }) };
    let written = 0;
    storage.onWrite = (bytes) => {
      written += bytes.latin1Slice().split('left waiting').length - 1;
    };
    const mostAtFirst = await beBusy(100, (round) => pour(channel, 'idle', 100, { first: round * 100, ...marked }));
    await beBusy(50);
    const gathered = written;
    const most = Math.max(mostAtFirst, await beBusy(150));

    assert.ok(gathered <= 3 * 10_000, `10,000 messages were written ${gathered} times`);
    assert.equal(written, gathered);
    const live = 10_000 * 100;
    assert.ok(most < 2 * live + 6 * SEGMENT_SIZE, `${most} bytes were stored`);
    assert.deepEqual(await drain(await opened.reopen('crashed'), 'idle'), range(10_000));
  });

  /** Five times the memory limit. Every third message is persistent. */
  async function mixed(t) {
    const opened = await openPaged(t, engine);
    opened.connection.on('blocked', () => assert.fail('The publisher was blocked'));
    await opened.channel.assertQueue('jobs');
    await pour(opened.channel, 'jobs', 10_000, { size: 500, optionsOf: (n) => ({ persistent: n % 3 === 0 }) });
    await opened.broker.idle();
    assert.ok((await opened.broker.stats()).memoryUsed <= MEMORY_LIMIT);
    return opened;
  }

  async function bindMany(channel, count) {
    const queues = range(count).map((number) => `queue-${number}`);
    for (const queue of queues) {
      await channel.assertQueue(queue);
      await channel.bindQueue(queue, 'amq.fanout', '');
    }
    return queues;
  }

  /** Passes 50 kB through a queue `rounds` times, after `beforeEach(round)`. */
  async function keepBusy({ broker, channel, clock }, rounds, beforeEach) {
    await channel.assertQueue('busy');
    await channel.consume('busy', (message) => channel.ack(message));
    for (const round of range(rounds)) {
      await beforeEach(round);
      await pour(channel, 'busy', 50, { size: 1000 });
      await clock.advance(100);
      await broker.idle();
    }
  }

  test('a transient message in many queues is spilled once', async (t) => {
    const opened = await openPaged(t, engine);
    const queues = await bindMany(opened.channel, 20);
    const transient = { exchange: 'amq.fanout', size: 2000, optionsOf: () => ({ persistent: false }) };
    await pour(opened.channel, '', 1000, transient);
    await opened.broker.idle();
    assert.ok(opened.storage.used < 1.5 * 1000 * 2000, `${opened.storage.used} bytes were stored`);
    assert.deepEqual(await drain(opened, queues.at(-1)), range(1000));
  });

  test('a few messages in many queues do not keep the garbage around them', async (t) => {
    const opened = await openPaged(t, engine);
    const queues = await bindMany(opened.channel, 100);
    await keepBusy(opened, 100, (first) => pour(opened.channel, '', 1, { exchange: 'amq.fanout', first, size: 1000 }));
    const live = 100 * (1100 + 28 * queues.length);
    assert.ok(opened.storage.used < 2 * live + 6 * SEGMENT_SIZE, `${opened.storage.used} bytes were stored`);
    assert.deepEqual(await drain(await opened.reopen('crashed'), queues.at(-1)), range(100));
  });

  test('many slow queues beside a busy one are gathered without reading it over and over', async (t) => {
    const opened = await openPaged(t, engine);
    const queues = await bindMany(opened.channel, 100);
    await keepBusy(opened, 300, (round) => {
      for (const queue of queues) opened.channel.sendToQueue(queue, numbered(round, 16), { persistent: true });
    });
    const { bytesRead, used } = opened.storage;
    assert.ok(bytesRead < 4 * 300 * 60_000, `${bytesRead} bytes were read`);
    assert.ok(used < 2 * 30_000 * 100 + 6 * SEGMENT_SIZE, `${used} bytes were stored`);
    assert.deepEqual(await drain(await opened.reopen('crashed'), queues.at(-1)), range(300));
  });

  for (const type of ['classic', 'quorum']) {
    test(`a ${type} backlog that a closed channel gives back leaves memory again`, async (t) => {
      const opened = await openPaged(t, engine);
      const { broker, connection, channel } = opened;
      await channel.assertQueue('jobs', { arguments: { 'x-queue-type': type } });
      await pour(channel, 'jobs', SHALLOW);
      const greedy = await connection.createChannel();
      await greedy.prefetch(SHALLOW);
      let taken = 0;
      await new Promise((resolve) => greedy.consume('jobs', () => ++taken === SHALLOW && resolve()));
      await greedy.close();
      await broker.idle();
      assert.ok((await broker.stats()).memoryUsed < MEMORY_LIMIT * 0.75);

      const next = await opened.reopen('crashed');
      assert.ok((await next.broker.stats()).memoryUsed < MEMORY_LIMIT / 2);
      for (const one of [opened, next]) {
        const last = (await one.broker.peek('jobs', { limit: SHALLOW })).at(-1);
        assert.deepEqual([numberOf(last), last.fields.redelivered], [SHALLOW - 1, true]);
        assert.deepEqual(await drain(one, 'jobs'), range(SHALLOW));
      }
    });
  }

  test('transient messages leave memory, and come back whole and in order', { timeout: 20_000 }, async (t) => {
    const opened = await mixed(t);
    const last = (await opened.broker.peek('jobs', { limit: Infinity })).slice(-3);
    assert.deepEqual(last.map(numberOf), [9997, 9998, 9999]);
    assert.deepEqual(
      last.map(({ properties }) => properties.deliveryMode),
      [1, 1, 2],
    );
    assert.deepEqual(await drain(opened, 'jobs'), range(10_000));
  });

  for (const ending of ENDINGS) {
    test(`spilled messages are gone once the broker has ${ending}`, { timeout: 20_000 }, async (t) => {
      const next = await (await mixed(t)).reopen(ending);
      const persistent = range(10_000).filter((number) => number % 3 === 0);
      assert.deepEqual(await readyCounts(next.broker), { jobs: persistent.length });
      assert.deepEqual(await drain(next, 'jobs'), persistent);
    });
  }
});

test('opening a folder asks for the size of each old segment once', async (t) => {
  t.after(shrinkSegments(16 << 10));
  const store = new Store(t);
  const { broker, channel } = await store.openJobs();
  for (const number of range(30)) await persist(channel, 'jobs', [numbered(number, 16_000)]);
  await broker.idle();
  const killed = store.copy();
  const path = segmentFiles(killed.folder)[3];
  const stat = t.mock.method(fs, 'statSync');
  await killed.open();
  assert.equal(stat.mock.calls.filter((call) => call.arguments[0] === path).length, 1);
});
