import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Broker } from 'leveret';
import { onEachEngine, openBroker } from '../support/broker.mjs';
import { bodyOf } from '../support/observe.mjs';
import { FileStorage } from './file-storage.mjs';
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

/** A storage that awaits `beforeWrite(count)` ahead of each write. */
function hooked({ folder }, beforeWrite) {
  const storage = new FileStorage(folder);
  const write = storage.write.bind(storage);
  let count = 0;
  storage.write = async (...args) => {
    await beforeWrite(count++);
    await write(...args);
  };
  return storage;
}

onEachEngine((engine) => {
  const other = otherEngine(engine);

  test('a backup under load holds one moment, while old segments are being reclaimed', async (t) => {
    t.after(shrinkSegments(16 << 10));
    const store = new Store(t);
    const { broker, channel } = await store.openJobs(engine);
    const held = [];
    await channel.consume('jobs', (message) => held.push(message) > 400 && channel.ack(held.shift()));
    let sent = 0;
    const flow = () => {
      sent += 100;
      return persist(
        channel,
        'jobs',
        range(100, sent - 100).map((number) => numbered(number)),
      );
    };
    for (let round = 0; round < 3; round++) {
      for (let i = 0; i < 10; i++) await flow();
      const [target, confirmed] = [new Store(t), sent];
      await Promise.all([broker.backup(hooked(target, () => flow().then(flow))), flow()]);
      const numbers = (await target.peek(other)).map(numberOf);
      assert.deepEqual(numbers, range(numbers.length, numbers[0]));
      assert.ok(numbers.length >= 400 && numbers.at(-1) >= confirmed - 1, `${numbers[0]} to ${numbers.at(-1)}`);
    }
    for (let i = 0; i < 300 && segmentFiles(store.folder).length >= 20; i++) await flow();
    assert.ok(segmentFiles(store.folder).length < 20, 'space is reclaimed again');
  });

  test('a backup has what was just published, and close waits for it', async (t) => {
    const [store, target] = [new Store(t), new Store(t)];
    const { broker, channel } = await store.openJobs(engine);
    channel.sendToQueue('jobs', Buffer.from('a'), PERSISTENT);
    await Promise.all([broker.backup(target.location), broker.close()]);
    assert.deepEqual((await target.peek(other)).map(bodyOf), ['a']);
  });

  test('a backup that is refused does not stop the broker', async (t) => {
    const [store, target] = [new Store(t), new Store(t)];
    const { broker, channel } = await store.openJobs(engine);
    await broker.backup(target.location);
    await assert.rejects(broker.backup(target.location), /holds a broker's data already/);
    await assert.rejects(broker.backup(store.location), { code: 'LEVERET_IN_USE' });
    await assert.rejects(broker.backup('memory:'), /stores nothing/);
    await assert.rejects((await openBroker(t, { engine })).broker.backup(target.location), /nothing to back up/);
    await persist(channel, 'jobs', ['a']);
  });

  for (const [segments, segmentSize] of [
    ['several segments', 256 << 10],
    ['one segment', 16 << 20],
  ]) {
    test(`a backup of ${segments} that fails midway does not pass for whole`, async (t) => {
      t.after(shrinkSegments(segmentSize));
      const [store, target] = [new Store(t), new Store(t)];
      const { broker, channel } = await store.openJobs(engine);
      for (const number of range(10)) await persist(channel, 'jobs', [numbered(number, 300_000)]);
      const failing = hooked(target, (count) => count === 2 && Promise.reject(new Error('unplugged')));
      await assert.rejects(broker.backup(failing), /unplugged/);
      await persist(channel, 'jobs', ['a']);
      await assert.rejects(Broker.check(target.location), /There is no journal in/);
      await broker.backup(target.location);
      assert.equal((await Broker.check(target.location)).messages, 11);
    });
  }
});
