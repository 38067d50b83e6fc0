// A broker that has lost its folder confirms nothing more, and damages nothing.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { Broker } from 'leveret';
import { bodyOf, next } from '../support/observe.mjs';
import { programArguments, root, runNode, runProgram } from '../support/program.mjs';
import { FileStorage } from './file-storage.mjs';
import { markerFiles, numbered, persist, range, Store, segmentFiles, shrinkSegments, snapshot } from './store.mjs';

const ADDON = join(root, `dist/leveret.${process.platform}-${process.arch}.node`);
const ON_LINUX = { skip: process.platform !== 'linux' && 'only Linux locks through the addon' };

/** As on a mount where every opener gets the lock. */
const shareLocks = (t) => t.mock.method(createRequire(import.meta.url)(ADDON), 'tryLock', () => true);

async function openFirst(store, options) {
  const opened = await store.openJobs('native', options);
  opened.connection.on('error', () => {});
  return { ...opened, failed: next(opened.broker, 'error') };
}

function replaceWithCopy(path) {
  fs.cpSync(path, `${path}.copy`, { recursive: true });
  fs.rmSync(path, { recursive: true });
  fs.renameSync(`${path}.copy`, path);
}

const lockOf = (folder) => join(folder, 'lock');
const newestOf = (folder) => segmentFiles(folder).at(-1);

for (const [loss, cause, lose] of [
  ['folder is deleted', /deleted, moved or emptied/, (folder) => fs.rmSync(folder, { recursive: true })],
  ['folder is moved', /deleted, moved or emptied/, (folder) => fs.renameSync(folder, `${folder}-moved`)],
  ['folder is replaced with a copy', /was replaced/, replaceWithCopy],
  ['lock file is deleted', /lock was deleted/, (folder) => fs.rmSync(lockOf(folder))],
  ['lock file is replaced', /lock was replaced/, (folder) => replaceWithCopy(lockOf(folder))],
  ['newest segment is deleted', /journal was deleted/, (folder) => fs.rmSync(newestOf(folder))],
  ['newest segment is replaced', /journal was replaced/, (folder) => replaceWithCopy(newestOf(folder))],
  ['newest segment is overwritten', /journal was overwritten/, (folder) => fs.writeFileSync(newestOf(folder), 'x')],
  ['oldest segment is deleted', /02\.journal was deleted/, (folder) => fs.rmSync(segmentFiles(folder)[0])],
  ['marker is deleted', /journal was deleted/, (folder) => fs.rmSync(markerFiles(folder).at(-1))],
]) {
  test(`a broker whose ${loss} confirms nothing more, and says why`, async (t) => {
    t.after(shrinkSegments(16 << 10));
    const store = new Store(t);
    const { channel, failed } = await openFirst(store);
    for (const number of range(8)) await persist(channel, 'jobs', [numbered(number)]);
    lose(store.folder);
    await assert.rejects(persist(channel, 'jobs', ['late']), /nacked/);
    const [error] = await failed;
    assert.deepEqual([error.code, error.cause.code], ['LEVERET_STORAGE_FAILED', 'LEVERET_FOLDER_LOST']);
    assert.match(error.message, cause);
  });
}

describe('where the lock is not exclusive', ON_LINUX, () => {
  for (const [action, act] of Object.entries({
    publishing: ({ channel }) => persist(channel, 'jobs', ['late']),
    closing: ({ broker }) => broker.close(),
  })) {
    test(`the second broker takes over, and the first changes nothing by ${action}`, async (t) => {
      shareLocks(t);
      const store = new Store(t);
      const first = await openFirst(store);
      // So many short writes get zeros ahead of them, which closing would cut off.
      const bodies = range(30).map(String);
      for (const body of bodies) await persist(first.channel, 'jobs', [body]);
      const second = await store.openJobs('wasm');
      await persist(second.channel, 'jobs', ['second']);
      const before = snapshot(store.folder);
      await assert.rejects(act(first));
      await first.broker.close().catch(() => {});
      assert.deepEqual(snapshot(store.folder), before);
      await second.broker.close();
      assert.deepEqual((await store.peek()).map(bodyOf), [...bodies, 'second']);
    });
  }

  test('a second broker is refused if the first confirms a message while it reads', async (t) => {
    shareLocks(t);
    const store = new Store(t);
    const first = await openFirst(store);
    for (const number of range(30)) await persist(first.channel, 'jobs', [`${number}`]);
    const storage = new FileStorage(store.folder);
    storage.read = async (...args) => {
      await FileStorage.prototype.read.apply(storage, args);
      // The write lands on laid zeros, and on a coarse clock it would not change the file's time either.
      await persist(first.channel, 'jobs', ['meanwhile']);
      fs.utimesSync(newestOf(store.folder), 1, 1);
    };
    fs.utimesSync(newestOf(store.folder), 1, 1);
    await assert.rejects(Broker.open(storage), { code: 'LEVERET_IN_USE' });
    await first.broker.close().catch(() => {});
    assert.equal((await store.peek()).map(bodyOf).at(-1), 'meanwhile');
  });

  test('a check does not mistake a running broker for damage, or disturb it', async (t) => {
    shareLocks(t);
    const store = new Store(t);
    const { channel } = await openFirst(store);
    const storage = new FileStorage(store.folder);
    storage.read = (...args) =>
      persist(channel, 'jobs', ['a']).then(() => FileStorage.prototype.read.apply(storage, args));
    await assert.rejects(Broker.check(storage), { code: 'LEVERET_IN_USE' });
    await persist(channel, 'jobs', ['b']);
  });

  test("the first broker's last writes at exit change nothing", async (t) => {
    async function exitLate({ location, addon }) {
      (await import('node:module')).createRequire(addon)(addon).tryLock = () => true;
      const { Broker } = await import('leveret');
      const { FileStorage } = await import('./tests/storage/file-storage.mjs');
      const { persist } = await import('./tests/storage/store.mjs');
      const first = await (await (await Broker.open(location)).connect()).createChannel();
      await first.assertQueue('jobs');
      const second = await Broker.open(new FileStorage(location.slice('file:'.length)));
      await persist(await (await second.connect()).createConfirmChannel(), 'jobs', ['second']);
      await second.close();
      first.sendToQueue('jobs', Buffer.alloc(20_000), { persistent: true });
      process.exit();
    }
    const store = new Store(t);
    const { stderr } = await runProgram(exitLate, { location: store.location, addon: ADDON });
    assert.match(stderr, /could not store the last messages.*another broker has opened it/);
    assert.deepEqual((await store.peek()).map(bodyOf), ['second']);
  });

  async function runSecond({ location, addon }) {
    (await import('node:module')).createRequire(addon)(addon).tryLock = () => true;
    const broker = await (await import('leveret')).Broker.open(location);
    const channel = await (await broker.connect()).createConfirmChannel();
    await channel.assertQueue('second');
    channel.sendToQueue('second', Buffer.from('kept'), { persistent: true });
    await channel.waitForConfirms();
    await broker.close();
  }

  /** Calls `interrupt` just before the call with this number that opens or changes a file. Returns what undoes it. */
  function interruptAt(count, interrupt) {
    const calls = ['openSync', 'writeSync', 'ftruncateSync', 'renameSync', 'mkdirSync'].map((name) => [fs, name]);
    const undoers = [...calls, [fs.promises, 'unlink']].map(([object, name]) => {
      const real = object[name];
      object[name] = (...args) => {
        if (count-- === 0) interrupt();
        return real(...args);
      };
      return () => Object.assign(object, { [name]: real });
    });
    return () => undoers.map((undo) => undo());
  }

  /** Appends, begins a segment, removes the oldest and closes. Notes each queue whose declare was answered. */
  async function work({ broker, channel }, declared) {
    for (const queue of ['a', 'b']) declared.push((await channel.assertQueue(queue)).queue);
    await persist(channel, 'jobs', [numbered(0, 30_000)]);
    await channel.purgeQueue('jobs');
    for (const queue of ['c', 'd', 'e']) declared.push((await channel.assertQueue(queue)).queue);
    await broker.close();
  }

  for (const isReplaced of [false, true]) {
    test(`a second broker ${isReplaced ? 'on a new folder ' : ''}may arrive before any call of the first`, async (t) => {
      t.after(shrinkSegments(8 << 10));
      for (let count = 0; ; count++) {
        const store = new Store(t);
        const first = await openFirst(store);
        const declared = [];
        let left;
        const undo = interruptAt(count, () => {
          if (isReplaced) fs.rmSync(store.folder, { recursive: true });
          runNode(programArguments(runSecond, { location: store.location, addon: ADDON }));
          left = snapshot(store.folder);
        });
        await work(first, declared).catch(() => first.broker.close().catch(() => {}));
        undo();
        if (!left) {
          assert.doesNotMatch(segmentFiles(store.folder)[0], /02\.journal/, 'the work removes a segment');
          break;
        }
        assert.deepEqual(snapshot(store.folder), left, `the first changed the folder after call ${count}`);
        const { broker } = await store.open();
        assert.deepEqual((await broker.peek('second')).map(bodyOf), ['kept']);
        const names = (await broker.queues()).map(({ name }) => name);
        if (!isReplaced) for (const queue of declared) assert.ok(names.includes(queue), `${queue}, at call ${count}`);
        await broker.close();
      }
    });
  }
});

test("a killed broker's store opens on a disk with no room to copy its newest segment", async (t) => {
  async function openWhenFull(location) {
    const { default: fs } = await import('node:fs');
    const { write } = fs;
    fs.write = (...args) => args.at(-1)(Object.assign(new Error('ENOSPC'), { code: 'ENOSPC' }));
    Object.defineProperties(fs.write, Object.getOwnPropertyDescriptors(write));
    const broker = await (await import('leveret')).Broker.open(location);
    console.log(broker.recovered.messages);
    await broker.close();
  }
  const store = new Store(t);
  await persist((await store.openJobs()).channel, 'jobs', ['a']);
  const killed = store.copy();
  assert.deepEqual((await runProgram(openWhenFull, killed.location)).lines, ['1']);
  assert.deepEqual(Object.keys(snapshot(killed.folder)).sort(), ['0000000001.journal', '0000000002.journal', 'lock']);
});

describe('a folder is left exactly as it was', () => {
  const timesOf = (folder) => ['.', ...fs.readdirSync(folder)].map((name) => fs.statSync(join(folder, name)).mtimeMs);

  for (const hasLock of [true, false]) {
    test(`by a check, a salvage and a refused opening, ${hasLock ? 'with' : 'without'} a lock file`, async (t) => {
      const live = new Store(t);
      const { channel } = await live.openJobs();
      for (const body of ['first', 'second']) await persist(channel, 'jobs', [body]);
      const { folder, location } = live.copy();
      const bytes = fs.readFileSync(newestOf(folder));
      fs.writeFileSync(newestOf(folder), bytes.fill(1, bytes.indexOf('first'), bytes.indexOf('first') + 1));
      if (!hasLock) fs.rmSync(lockOf(folder));
      for (const name of ['.', ...fs.readdirSync(folder)]) fs.utimesSync(join(folder, name), 1, 1);
      const before = [snapshot(folder), timesOf(folder)];
      await Broker.check(location);
      await Broker.salvage(location, new Store(t).location);
      await assert.rejects(Broker.open(location), { code: 'LEVERET_DAMAGED' });
      assert.deepEqual([snapshot(folder), timesOf(folder)], before);
    });
  }

  test('by a storage that was opened without create, which refuses changes', async (t) => {
    const store = new Store(t);
    await (await store.openJobs()).broker.close();
    const storage = new FileStorage(store.folder);
    await storage.open({ create: false });
    for (const change of [storage.write(1, 0, new Uint8Array(8)), storage.truncate(1, 0), storage.remove(1)]) {
      await assert.rejects(change, /has not been opened for writing/);
    }
    await storage.close();
  });
});
