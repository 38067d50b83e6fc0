// A queue whose entries are in pages does all that one in memory does, and damage costs it only what was hit.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Broker } from 'leveret';
import { dropCounts, into, readyCounts } from '../support/backlog.mjs';
import { onEachEngine } from '../support/broker.mjs';
import { processWarnings } from '../support/observe.mjs';
import { BODY_SIZE, drain, KINDS, openPaged, pour, SEGMENT_SIZE, WatchedStorage } from '../support/paged.mjs';
import { numbered, numberOf, otherEngine, range } from './store.mjs';

const COUNT = 20_000;
const ALL = range(COUNT);

const codesOf = (warnings) => [...new Set(warnings.map(({ code }) => code))];
const isPagePart = (kind) => kind === KINDS.pagePart;

/** `calls` are the arguments that an `onProgress` got. */
function assertProgress(calls, total) {
  assert.ok(calls.length > 1 && calls.every(([done], at) => at === 0 || done > calls[at - 1][0]));
  assert.deepEqual(calls.at(-1), [total, total]);
}

onEachEngine((engine) => {
  const other = otherEngine(engine);

  async function backlog(t, queueOptions) {
    const opened = await openPaged(t, engine);
    await opened.channel.assertQueue('dead');
    await opened.channel.assertQueue('jobs', queueOptions);
    await pour(opened.channel, 'jobs', COUNT);
    await opened.broker.idle();
    assert.ok((await opened.storage.copy().damage(isPagePart)) > 2, 'The backlog is in pages');
    return opened;
  }

  for (const ending of [undefined, 'crashed']) {
    describe(ending ? 'after a crash' : 'in the run that wrote them', () => {
      async function open(t, queueOptions) {
        const opened = await backlog(t, queueOptions);
        return ending ? opened.reopen(ending) : opened;
      }

      /** Also that the space has come back. */
      async function assertEmptyForGood(opened, counts) {
        const next = await opened.reopen();
        assert.deepEqual(await readyCounts(next.broker), counts);
        await next.broker.idle();
        await next.clock.advance(1000);
        await next.broker.idle();
        assert.ok(next.storage.used < 4 * SEGMENT_SIZE, `${next.storage.used} bytes are stored`);
      }

      test('a peek sees all, and takes nothing', async (t) => {
        const opened = await open(t);
        assert.deepEqual((await opened.broker.peek('jobs', { limit: Infinity })).map(numberOf), ALL);
        assert.deepEqual(await drain(await opened.reopen('crashed'), 'jobs'), ALL);
      });

      test('a purge takes all, and no later message', async (t) => {
        const opened = await open(t);
        assert.equal((await opened.channel.purgeQueue('jobs')).messageCount, COUNT);
        await pour(opened.channel, 'jobs', 3, { first: COUNT });
        assert.deepEqual(await drain(await opened.reopen('crashed'), 'jobs'), range(3, COUNT));
        assert.deepEqual(await drain(opened, 'jobs'), range(3, COUNT));
        assert.deepEqual(await dropCounts(opened.broker), { purged: COUNT });
        await assertEmptyForGood(opened, { dead: 0, jobs: 0 });
      });

      test('a delete leaves nothing for a new queue of that name', async (t) => {
        const opened = await open(t);
        assert.equal((await opened.channel.deleteQueue('jobs')).messageCount, COUNT);
        await opened.channel.assertQueue('jobs');
        await assertEmptyForGood(await opened.reopen('crashed'), { dead: 0, jobs: 0 });
      });

      test('a length limit dead-letters the oldest', async (t) => {
        const opened = await open(t, into('dead', { maxLength: COUNT }));
        await pour(opened.channel, 'jobs', 10_000, { first: COUNT });
        const next = await opened.reopen();
        assert.deepEqual(await drain(next, 'dead'), range(10_000));
        assert.deepEqual(await drain(next, 'jobs'), range(COUNT, 10_000));
      });

      test('a TTL dead-letters all in order and on time, and a replay brings them back', async (t) => {
        const opened = await open(t, into('dead', { messageTtl: 1000 }));
        const { broker, clock } = opened;
        await clock.advance(999);
        assert.deepEqual(await readyCounts(broker), { dead: 0, jobs: COUNT });
        await clock.advance(1);
        await broker.idle();
        assert.deepEqual(await readyCounts(broker), { dead: COUNT, jobs: 0 });
        // One replay takes no more than this.
        const half = { vhost: '/', queue: 'dead', count: 10_000 };
        for (const _ of range(2)) assert.equal((await broker.admin.replay(half)).replayed, half.count);
        const next = await opened.reopen();
        assert.deepEqual(await readyCounts(next.broker), { dead: 0, jobs: COUNT });
        assert.deepEqual(await drain(next, 'jobs'), ALL);
      });
    });
  }

  /** A broker whose `jobs` has a damaged record, and whose other queue has one message. */
  async function damaged(t, isWanted, nth) {
    const first = await backlog(t);
    await pour(first.channel, 'dead', 1);
    const opened = await first.reopen();
    assert.ok((await opened.storage.damage(isWanted, nth)) > nth);
    return opened;
  }

  async function salvaged(t, opened) {
    await opened.broker.close();
    const target = new WatchedStorage();
    const { damage } = await Broker.salvage(opened.storage, target, { engine: other });
    assert.deepEqual((await Broker.check(opened.storage, { engine })).damage, damage);
    assert.notDeepEqual(damage, []);
    return openPaged(t, engine, target);
  }

  test('a damaged message is reported and left out, and all else is delivered', async (t) => {
    const warnings = processWarnings(t);
    const isLost = (kind, payload) => kind === KINDS.message && payload.includes(numbered(12_345, BODY_SIZE));
    const opened = await damaged(t, isLost, 0);
    assert.deepEqual(await drain(opened, 'jobs'), ALL.toSpliced(12_345, 1));
    assert.deepEqual([codesOf(warnings), warnings.length], [['LEVERET_DAMAGED'], 1]);
    assert.deepEqual(await drain(opened, 'dead'), [0]);
  });

  test('a damaged page is reported and left out, and a salvage has its messages', async (t) => {
    const warnings = processWarnings(t);
    const opened = await damaged(t, isPagePart, 1);
    const delivered = new Set(await drain(opened, 'jobs'));
    const lost = ALL.filter((number) => !delivered.has(number));
    assert.ok(lost.length > 0 && lost.length <= 4096, `${lost.length} messages are missing`);
    assert.deepEqual([...delivered], ALL.toSpliced(lost[0], lost.length));
    assert.deepEqual(codesOf(warnings), ['LEVERET_DAMAGED']);
    assert.deepEqual(await readyCounts(opened.broker), { dead: 1, jobs: 0 });
    assert.deepEqual(await drain(opened, 'dead'), [0]);
    assert.deepEqual(await drain(await salvaged(t, opened), 'jobs'), lost);
  });

  test('a backup, a check and a salvage have all that is left in the pages, and tell their progress', async (t) => {
    const opened = await backlog(t);
    for (const _ of range(100)) await opened.channel.get('jobs', { noAck: true });
    const [backup, salvage, calls] = [new WatchedStorage(), new WatchedStorage(), []];
    const onProgress = (...call) => calls.push(call);
    await opened.broker.backup(backup, { onProgress });
    assertProgress(calls.splice(0), backup.used);

    const found = { wasClean: false, queues: 2, messages: COUNT - 100, damage: [] };
    const batches = [...backup.sizes].reduce((sum, [id, size]) => (id % 2 === 0 ? sum + size : sum), 0);
    assert.deepEqual(await Broker.check(backup, { engine: other, onProgress }), found);
    assertProgress(calls.splice(0), batches);
    assert.deepEqual(await Broker.salvage(backup, salvage, { engine: other, onProgress }), found);
    assertProgress(calls.splice(0), 2 * batches);
    for (const copy of [backup, salvage]) {
      assert.deepEqual(await drain(await openPaged(t, other, copy), 'jobs'), ALL.slice(100));
    }
  });

  test('a binding whose exchange a salvage has lost is skipped with a warning, once', async (t) => {
    const opened = await openPaged(t, engine);
    await opened.channel.assertExchange('events', 'topic');
    await opened.channel.bindQueue((await opened.channel.assertQueue('jobs')).queue, 'events', '#');
    await opened.broker.close();
    await opened.storage.damage((kind, payload) => kind === KINDS.definition && payload.includes('topic'));
    const warnings = processWarnings(t);
    const next = await salvaged(t, opened);
    assert.deepEqual(await readyCounts((await next.reopen()).broker), { jobs: 0 });
    assert.deepEqual([codesOf(warnings), warnings.length], [['LEVERET_SKIPPED'], 1]);
    assert.match(warnings[0].text, /without a binding: .*'events'/);
  });
});
