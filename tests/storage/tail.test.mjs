// The end of the journal: the zeros ahead of it, and its rewrite at opening.
import assert from 'node:assert/strict';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { Broker } from 'leveret';
import { onEachEngine } from '../support/broker.mjs';
import { FileStorage } from './file-storage.mjs';
import { numbered, numberOf, otherEngine, persist, range, Store, segmentFiles } from './store.mjs';

const SECTOR = 4096;
const lastSize = ({ folder }) => statSync(segmentFiles(folder).at(-1)).size;

async function publishedSingly(t, engine, count, size) {
  const store = new Store(t);
  const { broker, channel } = await store.openJobs(engine);
  for (const number of range(count)) await persist(channel, 'jobs', [numbered(number, size)]);
  return { store, broker };
}

/** Garbles the first write to the first segment, as a power cut would. */
class GarblingStorage extends FileStorage {
  async write(segment, offset, bytes) {
    if (segment !== 2) return super.write(segment, offset, bytes);
    await super.write(segment, offset, Buffer.alloc(bytes.length, 'garbage'));
    throw new Error('the power is cut');
  }
}

onEachEngine((engine) => {
  const other = otherEngine(engine);

  test('short writes get zeros ahead of them, which are no tear and which closing cuts off', async (t) => {
    const { store, broker } = await publishedSingly(t, engine, 40);
    assert.ok(lastSize(store) > 200 * SECTOR);
    const killed = store.copy();
    const found = await Broker.check(killed.location, { engine });
    assert.deepEqual(found, { wasClean: false, queues: 1, messages: 40, damage: [] });
    await broker.close();
    assert.ok(lastSize(store) < 50 * SECTOR);
    for (const one of [store, killed]) assert.deepEqual((await one.peek(other)).map(numberOf), range(40));
  });

  test('long writes get no zeros', async (t) => {
    const { store } = await publishedSingly(t, engine, 40, 20_000);
    assert.equal(lastSize(store), (2 + 40 * 5) * SECTOR);
  });

  test('a garbled rewrite is mended from the spare, by opening and by a salvage', async (t) => {
    const [store, target] = [(await publishedSingly(t, engine, 3)).store.copy(), new Store(t)];
    const storage = new GarblingStorage(store.folder);
    for (let i = 0; i < 2; i++) await assert.rejects(store.open(engine, { storage }), /the power is cut/);
    assert.match(segmentFiles(store.folder).at(-1), /4294967295\.journal$/);

    const found = await Broker.salvage(store.location, target.location, { engine });
    assert.deepEqual(found, { wasClean: false, queues: 1, messages: 3, damage: [] });
    for (const one of [target, store, store]) {
      assert.deepEqual((await one.peek(other)).map(numberOf), range(3));
      assert.equal(segmentFiles(one.folder).length, 1);
    }
  });

  test('the spare hides no damage before the last batch', async (t) => {
    const store = (await publishedSingly(t, engine, 3)).store.copy();
    await assert.rejects(store.open(engine, { storage: new GarblingStorage(store.folder) }), /the power is cut/);
    const [path] = segmentFiles(store.folder);
    const bytes = readFileSync(path);
    bytes[bytes.indexOf(numbered(1))] ^= 1;
    writeFileSync(path, bytes);
    await assert.rejects(store.open(other), { code: 'LEVERET_DAMAGED' });
  });
});
