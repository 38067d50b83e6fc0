// What waits for a write, and what becomes of it when one fails.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Broker } from 'leveret';
import { onEachEngine } from '../support/broker.mjs';
import { bodyOf, next } from '../support/observe.mjs';
import { runProgram } from '../support/program.mjs';
import { FileStorage } from './file-storage.mjs';
import { otherEngine, PERSISTENT, persist, range, Store } from './store.mjs';

class WatchedStorage extends FileStorage {
  writes = 0;
  beforeWrite = () => {};

  async write(...args) {
    this.writes++;
    await this.beforeWrite();
    await super.write(...args);
  }
}

async function watched(t, engine, queueOptions) {
  const store = new Store(t);
  const storage = new WatchedStorage(store.folder);
  return { store, storage, ...(await store.openJobs(engine, { storage }, queueOptions)) };
}

onEachEngine((engine) => {
  for (const [answer, ask] of Object.entries({
    'a confirm': ({ channel }) => persist(channel, 'jobs', ['a']),
    'queue.declare-ok': ({ channel }) => channel.assertQueue('another'),
    'exchange.declare-ok': ({ channel }) => channel.assertExchange('another', 'direct'),
    'queue.bind-ok': ({ channel }) => channel.bindQueue('jobs', 'amq.direct', 'key'),
    'queue.delete-ok': ({ channel }) => channel.deleteQueue('jobs'),
  })) {
    test(`${answer} waits for the write`, async (t) => {
      const opened = await watched(t, engine);
      const log = [];
      opened.storage.beforeWrite = async () => {
        for (let i = 0; i < 20; i++) await new Promise(setImmediate);
        log.push('written');
      };
      await ask(opened);
      assert.deepEqual(log, ['written']);
    });
  }

  test('a thousand confirms share a few writes, and transient messages need none', async (t) => {
    const { storage, channel } = await watched(t, engine);
    storage.writes = 0;
    await persist(channel, 'jobs', range(1000).map(String), { persistent: false });
    assert.equal(storage.writes, 0);
    await persist(channel, 'jobs', range(1000).map(String));
    assert.ok(storage.writes <= 5, `${storage.writes} writes`);
  });

  test('a crash between any two writes splits no dead-letter move or fan-out', async (t) => {
    const { store, storage, broker, channel } = await watched(t, engine, {
      deadLetterExchange: 'amq.fanout',
    });
    for (const queue of ['left', 'right'])
      await channel.bindQueue((await channel.assertQueue(queue)).queue, 'amq.fanout', '');
    await persist(channel, 'jobs', ['a', 'b', 'c', 'd']);
    const crashes = [];
    storage.beforeWrite = () => crashes.push(store.copy());
    for (let i = 0; i < 4; i++) {
      channel.reject(await channel.get('jobs'), false);
      await broker.idle();
    }
    await broker.close();
    const moved = new Set();
    for (const crashed of crashes) {
      const { broker: after } = await crashed.open(otherEngine(engine));
      const list = async (queue) => (await after.peek(queue)).map(bodyOf).join('');
      const [jobs, left, right] = await Promise.all(['jobs', 'left', 'right'].map(list));
      await after.close();
      assert.deepEqual([left + jobs, right + jobs], ['abcd', 'abcd']);
      moved.add(left);
    }
    assert.deepEqual([...moved], ['', 'a', 'ab', 'abc', 'abcd']);
  });

  test('a failed write nacks what is pending, stops the broker, and is not tried again', async (t) => {
    const { store, storage, broker, connection, channel } = await watched(t, engine);
    await persist(channel, 'jobs', ['confirmed']);
    storage.writes = 0;
    storage.beforeWrite = () => Promise.reject(new Error('the disk is on fire'));
    connection.on('error', () => {});
    const [failed, closed] = [next(broker, 'error'), next(broker, 'close')];
    const answer = new Promise((resolve) => channel.sendToQueue('jobs', Buffer.from('a'), PERSISTENT, resolve));
    assert.match((await answer).message, /nacked/);
    const [{ code, message }] = await failed;
    assert.equal(code, 'LEVERET_STORAGE_FAILED');
    assert.match(message, /has stopped because the storage has failed: the disk is on fire/);
    await closed;
    await assert.rejects(broker.connect(), /closed/);
    assert.equal(storage.writes, 1);
    assert.deepEqual((await store.peek(otherEngine(engine))).map(bodyOf), ['confirmed']);
  });

  test('close rejects if its write fails, and lets go of the folder', async (t) => {
    const { store, storage, broker } = await watched(t, engine);
    storage.beforeWrite = () => Promise.reject(new Error('the disk is on fire'));
    await assert.rejects(broker.close(), { code: 'LEVERET_STORAGE_FAILED' });
    assert.equal((await Broker.check(store.location)).wasClean, false);
  });
});

test("closing connect()'s last connection does not hide that its messages could not be stored", async (t) => {
  async function publishAndClose(location) {
    const { default: fs } = await import('node:fs');
    const { fdatasync } = fs;
    let isBroken = false;
    fs.fdatasync = (fd, done) => (isBroken ? setImmediate(done, new Error('EIO')) : fdatasync(fd, done));
    const connection = await (await import('leveret')).connect(location);
    const channel = await connection.createChannel();
    await channel.assertQueue('jobs');
    const report = (error) => console.log(error.message);
    isBroken = true;
    channel.sendToQueue('jobs', Buffer.from('a'), { persistent: true });
    await connection.on('error', report).close().catch(report);
  }
  const { lines, stderr } = await runProgram(publishAndClose, new Store(t).location);
  assert.match(lines.join() + stderr, /the storage has failed: EIO/);
});
