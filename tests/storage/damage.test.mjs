// Stores that are not as they were written.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Broker } from 'leveret';
import { onEachEngine } from '../support/broker.mjs';
import { next, processWarnings, takeAll } from '../support/observe.mjs';
import {
  numbered,
  numberOf,
  otherEngine,
  persist,
  range,
  Store,
  segmentFiles,
  shrinkSegments,
  snapshot,
} from './store.mjs';

const COUNT = 12;
/** It nearly fills a sector, so that compaction finds nothing to move. */
const body = (number) => numbered(number, 3800);

/** Several segments with a message to a batch, and the broker that has them open. */
async function filled(t, engine) {
  const store = new Store(t);
  const restore = shrinkSegments(16 << 10);
  const { broker, channel } = await store.openJobs(engine).finally(restore);
  for (const number of range(COUNT)) await persist(channel, 'jobs', [body(number)]);
  return { store, broker };
}

async function closed(t, engine) {
  const { store, broker } = await filled(t, engine);
  await broker.close();
  return store;
}

function edit(path, change) {
  const bytes = readFileSync(path);
  change(bytes);
  writeFileSync(path, bytes);
}

function findMessage({ folder }, number) {
  const path = segmentFiles(folder).find((file) => readFileSync(file).includes(body(number)));
  return { path, offset: readFileSync(path).indexOf(body(number)) };
}

function flipBitOf(store, number) {
  const { path, offset } = findMessage(store, number);
  edit(path, (bytes) => bytes.writeUInt8(bytes[offset + 100] ^ 1, offset + 100));
}

async function takeNumbers(channel) {
  return (await takeAll(channel, 'jobs')).map((text) => numberOf({ content: Buffer.from(text) }));
}

const codesOf = (warnings) => warnings.map(({ code }) => code);

async function assertRefusedUnchanged(store, engine, expected) {
  const before = snapshot(store.folder);
  // Twice, since a refusal must let go of the lock.
  for (const opener of [engine, otherEngine(engine)]) await assert.rejects(store.open(opener), expected);
  assert.deepEqual(snapshot(store.folder), before);
}

onEachEngine((engine) => {
  const other = otherEngine(engine);

  for (const [how, tear] of Object.entries({
    'cut short': (store) => truncateSync(findMessage(store, COUNT - 1).path, findMessage(store, COUNT - 1).offset),
    garbled: (store) => flipBitOf(store, COUNT - 1),
  })) {
    test(`a last batch that is ${how} is cut off and reported, once`, async (t) => {
      const { store: live, broker: killed } = await filled(t, engine);
      await killed.idle();
      const store = live.copy();
      tear(store);
      const before = snapshot(store.folder);
      const { torn, damage } = await Broker.check(store.location, { engine });
      assert.deepEqual([torn.length > 0, damage, snapshot(store.folder)], [true, [], before]);

      const warned = next(process, 'warning');
      const { broker, channel } = await store.open(other);
      const [{ code, message }] = await warned;
      assert.deepEqual([code, broker.recovered.torn], ['LEVERET_TORN_TAIL', torn]);
      assert.ok(message.includes(`${store.folder} at segment ${torn.segment}, offset ${torn.offset}`), message);
      await persist(channel, 'jobs', [numbered(99)]);
      await broker.close();
      assert.equal((await Broker.check(store.location)).torn, undefined);
      assert.deepEqual((await store.peek(engine)).map(numberOf), [...range(COUNT - 1), 99]);
    });
  }

  const second = (store) => segmentFiles(store.folder)[1];
  const newest = (store) => segmentFiles(store.folder).at(-1);
  for (const [fault, harm] of Object.entries({
    'a flipped bit in the last checkpoint': (store) => {
      const path = segmentFiles(store.folder).findLast((file) => readFileSync(file).includes('/\x04jobs'));
      edit(path, (bytes) => bytes.write('J', bytes.lastIndexOf('/\x04jobs') + 2));
    },
    'a missing newest segment': (store) => rmSync(newest(store)),
    'an emptied newest segment': (store) => truncateSync(newest(store), 0),
    'a shortened segment': (store) => truncateSync(second(store), 8192),
    'an emptied segment': (store) => truncateSync(second(store), 0),
    'a missing segment': (store) => rmSync(second(store)),
    'a missing first segment': (store) => rmSync(segmentFiles(store.folder)[0]),
  })) {
    test(`${fault} is refused and named, and the folder is unchanged`, async (t) => {
      const store = await closed(t, engine);
      harm(store);
      const { damage } = await Broker.check(store.location, { engine: other });
      const message = /is damaged at segment \d+, offset \d+: .*leveret check.*leveret salvage/;
      await assertRefusedUnchanged(store, engine, { code: 'LEVERET_DAMAGED', message, damage });
    });
  }

  test('a flipped bit in the last message before a clean close is no torn tail', async (t) => {
    const store = new Store(t);
    const { broker, channel } = await store.openJobs(engine);
    await persist(channel, 'jobs', [body(0)]);
    await broker.close();
    flipBitOf(store, 0);
    await assertRefusedUnchanged(store, engine, { code: 'LEVERET_DAMAGED' });
  });

  // Opening does not read what lies before the last checkpoint.
  for (const [fault, harm] of Object.entries({
    'a flipped bit': (store) => flipBitOf(store, 5),
    'a zeroed sector at the end of a segment': (store) => {
      const { path, offset } = findMessage(store, 5);
      edit(path, (bytes) => bytes.fill(0, offset & ~4095, (offset & ~4095) + 4096));
    },
  })) {
    test(`${fault}, in an old message, is found by a check, and is reported in place of its delivery`, async (t) => {
      const store = await closed(t, engine);
      harm(store);
      const { damage } = await Broker.check(store.location, { engine: other });
      assert.equal(damage.length, 1);
      const warnings = processWarnings(t);
      const { channel } = await store.open(engine);
      assert.deepEqual(await takeNumbers(channel), range(COUNT).toSpliced(5, 1));
      assert.deepEqual(codesOf(warnings), ['LEVERET_DAMAGED']);
      assert.match(
        warnings[0].text,
        RegExp(`damaged at segment ${damage[0].segment}, .*leveret check.*leveret salvage`),
      );
    });
  }

  test('a newer format is refused, and the folder is unchanged', async (t) => {
    const store = new Store(t);
    await (await store.open(engine)).broker.close();
    const header = Buffer.alloc(64);
    header.write('LVRT\x03');
    // Its checksum at the start of segment 1.
    header.writeUInt32LE(0x44473c38, 60);
    rmSync(segmentFiles(store.folder)[0]);
    writeFileSync(join(store.folder, '0000000001.journal'), header);
    const refusal = { code: 'LEVERET_NEWER_FORMAT', message: /format version 3.*Upgrade Leveret/ };
    await assert.rejects(Broker.check(store.location, { engine }), refusal);
    await assertRefusedUnchanged(store, engine, refusal);
  });

  test('a header with a later version is refused, even in the last batch', async (t) => {
    const store = await closed(t, engine);
    edit(segmentFiles(store.folder).at(-1), (bytes) => bytes.writeUInt16LE(3, bytes.lastIndexOf('LVRT') + 4));
    await assertRefusedUnchanged(store, engine, /format version 3.* newer Leveret/);
  });

  test('damage that appears while the broker runs is reported and not delivered, and the broker goes on', async (t) => {
    const store = await closed(t, engine);
    const warnings = processWarnings(t);
    const { channel } = await store.open(other);
    flipBitOf(store, 0);
    await persist(channel, 'jobs', [body(COUNT)]);
    assert.deepEqual(await takeNumbers(channel), range(COUNT, 1));
    assert.deepEqual(codesOf(warnings), ['LEVERET_DAMAGED']);
    assert.match(warnings[0].text, /damaged at segment 2/);
  });

  test('check counts a whole store, tells its progress and changes nothing', async (t) => {
    const store = await closed(t, engine);
    const before = snapshot(store.folder);
    const progress = [];
    const found = await Broker.check(store.location, { engine: other, onProgress: (...told) => progress.push(told) });
    assert.deepEqual(found, { wasClean: true, queues: 1, messages: COUNT, damage: [] });
    const total = segmentFiles(store.folder).reduce((sum, path) => sum + statSync(path).size, 0);
    assert.deepEqual([progress.at(-1), snapshot(store.folder)], [[total, total], before]);
  });

  test('check and salvage refuse a place with no store, and create nothing', async (t) => {
    const [missing, target] = [new Store(t), new Store(t)];
    await assert.rejects(Broker.check(missing.location, { engine }), /There is no journal in/);
    await assert.rejects(Broker.salvage(missing.location, target.location, { engine }), /There is no journal in/);
    await assert.rejects(Broker.check('memory:', { engine }), /stores nothing/);
    assert.deepEqual([existsSync(missing.folder), existsSync(target.folder)], [false, false]);
  });

  test('salvage copies all but the damaged messages, and leaves the source alone', async (t) => {
    const [store, target] = [await closed(t, engine), new Store(t)];
    for (const number of [3, 8]) flipBitOf(store, number);
    const before = snapshot(store.folder);
    const { damage } = await Broker.salvage(store.location, target.location, { engine: other });
    assert.deepEqual([damage.length, snapshot(store.folder)], [2, before]);
    assert.deepEqual((await target.peek(engine)).map(numberOf), [0, 1, 2, 4, 5, 6, 7, 9, 10, 11]);
  });

  test('salvage does not write over a store', async (t) => {
    const [store, target] = [await closed(t, engine), await closed(t, engine)];
    const before = snapshot(target.folder);
    await assert.rejects(Broker.salvage(store.location, target.location, { engine }), /holds a broker's data already/);
    await assert.rejects(Broker.salvage(store.location, store.location, { engine }), { code: 'LEVERET_IN_USE' });
    assert.deepEqual(snapshot(target.folder), before);
  });
});
