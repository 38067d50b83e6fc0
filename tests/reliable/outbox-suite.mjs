import assert from 'node:assert/strict';
import { it } from 'node:test';
import { ManualClock } from 'leveret/testing';
import { next } from '../support/observe.mjs';
import { until } from './network.mjs';
import { collect, numbers, openScene, unique } from './scene.mjs';

/** `locate(t)` gives a new database's location, and `open(location)` a handle on it. */
export function outboxSuite(broker, open, locate) {
  async function setUp(t, { queueOptions, table } = {}) {
    const scene = await openScene(t, broker, queueOptions);
    const location = await locate(t);
    const reopen = () => {
      const db = open(location);
      scene.atEnd(db.close);
      return db;
    };
    const db = reopen();
    const outbox = await db.outbox({ table });
    const add = (...messages) =>
      db.transaction(async (tx) => {
        for (const each of messages) {
          await outbox.add(tx, { routingKey: scene.queue, ...(typeof each === 'string' ? { content: each } : each) });
        }
      });
    const relay = (options, connection = scene.connection, from = outbox) =>
      scene.keep(from.relay(connection, { pollInterval: 10, ...options }));
    const reaches = (counts) => until(async () => Object.values(await outbox.counts()).join() === counts.join());
    return { ...scene, db, reopen, outbox, add, relay, reaches };
  }

  it('publishes what was committed, in order, and nothing of an open transaction', async (t) => {
    const { db, outbox, add, relay, queue, take, reaches } = await setUp(t);
    const running = relay();
    await add('first');
    await reaches([0, 1, 0]);
    await db.transaction(async (tx) => {
      await outbox.add(tx, { routingKey: queue, content: 'rolled back' });
      // Several scans' time.
      await new Promise((resolve) => setTimeout(resolve, 60));
      return 'rollback';
    });
    await add(...numbers(30));
    await reaches([0, 31, 0]);
    assert.deepEqual(await take(), ['first', ...numbers(30)]);
    assert.deepEqual(running.warnings, []);
  });

  it('keeps bodies and properties, and makes each message persistent with an id', async (t) => {
    const { add, relay, channel, queue, reaches } = await setUp(t, { table: 'out"box; DROP TABLE x --' });
    const headers = {
      bytes: Buffer.of(0, 255),
      nested: { list: [1, null, 'é\0'] },
      time: { '!': 'timestamp', value: 5 },
    };
    await add({ content: Uint8Array.of(9, 0, 200).subarray(1), headers, messageId: 'mine', type: 'order' }, '');
    relay();
    await reaches([0, 2, 0]);
    const [first, second] = [await channel.get(queue), await channel.get(queue)];
    assert.deepEqual([...first.content], [0, 200]);
    assert.deepEqual(first.properties.headers, headers);
    assert.deepEqual(
      [first.properties.messageId, first.properties.type, first.properties.deliveryMode],
      ['mine', 'order', 2],
    );
    assert.equal(second.content.length, 0);
    assert.match(second.properties.messageId, /^[\da-f-]{36}$/);
  });

  it('backs off from a returned row, fails it, lists it and retries it', async (t) => {
    const { outbox, add, relay, channel, take, reaches } = await setUp(t);
    const [missing, clock] = [unique(), new ManualClock()];
    await add('before', { routingKey: missing, content: 'lost' }, 'after');
    const running = relay({ clock, maxAttempts: 4, retryDelay: 1000, maxRetryDelay: 3000 });
    const [retries, failures] = [collect(running, 'retry'), collect(running, 'failed')];
    for (const [index, delay] of [1000, 2000, 3000].entries()) {
      await until(() => retries.length > index);
      assert.equal(retries[index][1], delay);
      await clock.advance(delay - 1);
      await add('marker');
      running.wake();
      await reaches([1, 3 + index, 0]);
      assert.equal(retries.length + failures.length, index + 1, 'not before its time');
      await clock.advance(1);
      running.wake();
    }
    await until(() => failures.length);
    const listed = await outbox.failed();
    assert.deepEqual(listed, failures[0]);
    assert.deepEqual([listed[0].attempts, String(listed[0].content)], [4, 'lost']);
    assert.match(listed[0].error, /^returned/);

    await channel.assertQueue(missing);
    assert.equal(await outbox.retry([listed[0].id + 1]), 0);
    assert.equal(await outbox.retry([listed[0].id]), 1);
    await reaches([0, 6, 0]);
    assert.deepEqual(await take(missing), ['lost']);
  });

  it('takes no nacked row for confirmed', async (t) => {
    const queueOptions = { maxLength: 1, overflow: 'reject-publish' };
    const { outbox, add, relay, take, reaches } = await setUp(t, { queueOptions });
    await add('fits', 'too many');
    collect(relay({ maxAttempts: 1 }), 'failed');
    await reaches([0, 1, 1]);
    assert.match((await outbox.failed())[0].error, /^nacked/);
    assert.deepEqual(await take(), ['fits']);
    assert.equal(await outbox.retry(), 1);
    await reaches([0, 2, 0]);
    assert.deepEqual(await take(), ['too many']);
  });

  it('charges only the bad rows when they end the channel', async (t) => {
    const { outbox, add, relay, take, reaches } = await setUp(t);
    await add('a', { exchange: unique(), content: 'no exchange' }, 'b');
    collect(relay({ maxAttempts: 1 }), 'failed');
    await reaches([0, 2, 1]);
    await add('c', { content: 'bad property', contentType: 7 }, 'd');
    await reaches([0, 4, 2]);
    const [first, second] = await outbox.failed();
    assert.match(first.error, /^refused.*NOT_FOUND/);
    assert.match(second.error, /^refused.*contentType/);
    assert.deepEqual([...new Set(await take())].sort(), ['a', 'b', 'c', 'd']);
  });

  it('takes no timed-out row for confirmed, and spends no attempts during an outage', async (t) => {
    const { outbox, add, relay, unreliable, ready, take, reaches } = await setUp(t);
    const { proxy, connection } = await unreliable();
    const clock = new ManualClock();
    const running = relay({ clock, maxAttempts: 2 }, connection);
    await add('first');
    await reaches([0, 1, 0]);
    proxy.mute();
    await add('in doubt');
    running.wake();
    await until(async () => (await ready()) === 2);
    const retry = next(running, 'retry');
    await clock.advance(30_000);
    assert.match((await retry)[0].error, /^timeout/);

    proxy.down();
    await next(connection, 'connect-failed');
    await clock.advance(3_600_000);
    assert.deepEqual(await outbox.counts(), { pending: 1, confirmed: 1, failed: 0 });
    proxy.up();
    await until(() => clock.advance(100).then(async () => (await outbox.counts()).confirmed === 2));
    assert.deepEqual(await take(), ['first', 'in doubt', 'in doubt']);
  });

  it("takes over a silent relay's rows after the lease, and its late failure undoes nothing", async (t) => {
    const { outbox, add, relay, unreliable, ready, reaches } = await setUp(t);
    const { proxy, connection } = await unreliable();
    const start = Date.now();
    const silent = relay({ clock: new ManualClock(start), maxAttempts: 1 }, connection);
    const failures = collect(silent, 'failed');
    await add('first');
    await reaches([0, 1, 0]);
    proxy.mute();
    await add('held');
    silent.wake();
    await until(async () => (await ready()) === 2);

    const clock = new ManualClock(start + 59_999);
    await add('free');
    const second = relay({ clock });
    await reaches([1, 2, 0]);
    await clock.advance(1);
    second.wake();
    await reaches([0, 3, 0]);
    proxy.down();
    await silent.stop();
    assert.deepEqual(await outbox.counts(), { pending: 0, confirmed: 3, failed: 0 });
    assert.deepEqual(failures, []);
  });

  it('shares rows among relays, with none lost and none sent twice', async (t) => {
    const { add, relay, reopen, connection, take, reaches } = await setUp(t);
    await add(...numbers(300));
    const outboxes = await Promise.all([1, 2, 3].map(() => reopen().outbox()));
    const batches = outboxes.map((outbox) => collect(relay({ batchSize: 7 }, connection, outbox), 'confirmed'));
    await reaches([0, 300, 0]);
    assert.deepEqual((await take()).sort(), numbers(300).sort());
    assert.ok(batches.filter((each) => each.length > 0).length > 1);
  });

  it('prunes old confirmed rows, and no others', async (t) => {
    const { add, relay, reaches } = await setUp(t);
    const clock = new ManualClock();
    await add(...numbers(9), { routingKey: unique(), content: 'failed' });
    const running = relay({ clock, batchSize: 2, maxAttempts: 1, keepConfirmed: 600_000 });
    collect(running, 'failed');
    await reaches([0, 9, 1]);
    await clock.advance(500_000);
    await add('young');
    running.wake();
    await reaches([0, 10, 1]);
    await clock.advance(170_000);
    running.wake();
    await reaches([0, 1, 1]);
  });

  for (const [batchBytes, sizes, batches] of [
    [undefined, [9 << 20, 8 << 20, 1], [2, 1]],
    [1000, [600, 600, 5000, 10, 10, 10], [2, 1, 3]],
  ]) {
    it(`ends a batch at ${batchBytes ?? '16 Mi'} bytes, and takes the next with no wait`, async (t) => {
      const { add, relay, reaches, take } = await setUp(t);
      await add(...sizes.map((size) => 'x'.repeat(size)));
      const confirmed = collect(relay({ batchBytes, pollInterval: 3_600_000 }), 'confirmed');
      await reaches([0, sizes.length, 0]);
      await until(() => confirmed.flat().reduce((sum, count) => sum + count, 0) === sizes.length);
      assert.deepEqual([confirmed.flat(), (await take()).map(({ length }) => length)], [batches, sizes]);
    });
  }

  it('rides out a database fault', async (t) => {
    const { db, add, relay, reaches } = await setUp(t);
    await add('waits');
    await db.exec('ALTER TABLE leveret_outbox RENAME TO away');
    const [error] = await next(relay(), 'warning');
    assert.match(error.message, /leveret_outbox/);
    await db.exec('ALTER TABLE away RENAME TO leveret_outbox');
    await reaches([0, 1, 0]);
  });

  it('names what is wrong with a message or an option', async (t) => {
    const { db, outbox, connection } = await setUp(t);
    assert.throws(() => outbox.add({ routingKey: 'q', content: '' }), /add\(transaction, message\)/);
    assert.throws(() => outbox.add(db.handle, { content: '' }), /routingKey must be a string/);
    assert.throws(() => outbox.add(db.handle, { routingKey: 'é'.repeat(128), content: '' }), /0 to 255 bytes/);
    assert.throws(() => outbox.add(db.handle, { routingKey: 'q', content: {} }), /content must be bytes/);
    assert.throws(() => outbox.relay(connection, { batchSize: 0 }), /batchSize must be a whole number/);
    await assert.rejects(db.outbox({ table: 'x'.repeat(58) }), /table must have 1 to 57 bytes/);
  });
}
