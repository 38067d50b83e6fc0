// File systems that behave unlike a healthy local Linux disk.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { Broker } from 'leveret';
import { onEachEngine } from '../support/broker.mjs';
import { needs } from '../support/outside.mjs';
import { root, runProgram } from '../support/program.mjs';
import { loadSource } from '../support/source.mjs';
import { FileStorage } from './file-storage.mjs';
import { numbered, numberOf, persist, range, Store, segmentFiles, snapshot } from './store.mjs';

const systemError = (code) => Object.assign(new Error(code), { code });

describe('free space on virtiofs', process.platform === 'linux' ? needs('stat') : { skip: 'it is for Linux' }, () => {
  for (const [how, frsize, path] of [
    ['from a Node that reports frsize', 512, ''],
    ['from the stat program', undefined, process.env.PATH],
    ['with neither', undefined, ''],
  ]) {
    test(`is counted in the right blocks ${how}`, async (t) => {
      const storage = new FileStorage(new Store(t).folder);
      const stats = { type: 0x65735546, bsize: 1 << 20, frsize, blocks: 16_384, bavail: 1000 };
      t.mock.method(fs, 'statfsSync', () => stats);
      const { PATH } = process.env;
      process.env.PATH = path;
      await storage.open({ create: true }).finally(() => Object.assign(process.env, { PATH }));
      const free = storage.free();
      await storage.close();
      assert.equal(free, 1000 * (frsize ?? 4096));
    });
  }
});

for (const code of ['EBUSY', 'EPERM']) {
  test(`a removal outlasts a scanner that makes it fail with ${code}`, async (t) => {
    const { folder } = new Store(t);
    const storage = new FileStorage(folder);
    await storage.open({ create: true });
    for (const segment of [1, 2]) await storage.write(segment, 0, new Uint8Array(8));
    const refuse = () => {
      throw systemError(code);
    };
    t.mock.method(fs, 'renameSync', refuse, { times: 2 });
    t.mock.method(fs.promises, 'unlink', refuse, { times: 2 });
    await storage.remove(1).finally(() => storage.close());
    assert.deepEqual(fs.readdirSync(folder).sort(), ['0000000002.journal', 'lock']);
  });
}

describe('a failed sync of the folder', { skip: process.platform === 'win32' }, () => {
  async function publishAndExit({ location, code }) {
    const { default: fs } = await import('node:fs');
    const error = Object.assign(new Error(`${code}: fsync`), { code });
    fs.fsync = (_, done) => done(error);
    fs.fsyncSync = () => {
      throw error;
    };
    const channel = await (await (await import('leveret')).connect(location)).createChannel();
    await channel.assertQueue('jobs');
    channel.sendToQueue('jobs', Buffer.from('a'), { persistent: true });
    process.exit();
  }

  test('is no failure on a mount that cannot sync folders', async (t) => {
    const store = new Store(t);
    assert.equal((await runProgram(publishAndExit, { location: store.location, code: 'EINVAL' })).stderr, '');
    assert.equal((await store.peek()).length, 1);
  });

  test('otherwise names the folder', async (t) => {
    const { location, folder } = new Store(t);
    fs.mkdirSync(folder);
    const { stderr } = await runProgram(publishAndExit, { location, code: 'EIO' });
    assert.ok(stderr.includes(`EIO: fsync '${folder}'`), stderr);
  });
});

test("on macOS every sync is Node's, which copes with a disk that cannot be told to flush", async (t) => {
  const addon = createRequire(import.meta.url)(join(root, `dist/leveret.${process.platform}-${process.arch}.node`));
  const startSync = t.mock.method(addon, 'startSync', () => false);
  t.mock.method(performance, 'now', () => 1);
  t.mock.method(fs, 'fdatasync', (_, done) => done());
  const { platform } = process;
  Object.defineProperty(process, 'platform', { value: 'darwin' });
  const { Syncer } = loadSource('node/syncer.ts');
  Object.defineProperty(process, 'platform', { value: platform });
  const syncer = new Syncer();
  for (let i = 0; i < 20; i++) await syncer.sync(0);
  assert.equal(startSync.mock.callCount(), 0);
});

/** A store on a disk that cannot read the sector at this offset of the first segment. */
function withBadSector({ folder }, bad, code = 'EIO') {
  const storage = new FileStorage(folder);
  storage.read = async (segment, offset, into) => {
    if (segment === 2 && offset < bad + 4096 && bad < offset + into.length) throw systemError(code);
    await FileStorage.prototype.read.call(storage, segment, offset, into);
  };
  return storage;
}

onEachEngine((engine) => {
  for (const [where, lost] of [
    ['the middle', 2],
    ['the last batch', 4],
  ]) {
    test(`an unreadable sector in ${where} is damage, and a salvage reaches the rest`, async (t) => {
      const [live, target] = [new Store(t), new Store(t)];
      const { channel } = await live.openJobs(engine);
      for (const number of range(5)) await persist(channel, 'jobs', [numbered(number)]);
      const store = live.copy();
      const before = snapshot(store.folder);
      const offset = fs.readFileSync(segmentFiles(store.folder)[0]).indexOf(numbered(lost)) & ~4095;

      const damage = [{ segment: 2, offset, length: 4096, problem: 'the disk cannot read it (EIO)' }];
      const found = { wasClean: false, queues: 1, messages: 4, damage };
      assert.deepEqual(await Broker.check(withBadSector(store, offset), { engine }), found);
      assert.deepEqual(await Broker.salvage(withBadSector(store, offset), target.location, { engine }), found);
      assert.deepEqual((await target.peek()).map(numberOf), range(5).toSpliced(lost, 1));

      await assert.rejects(Broker.open(withBadSector(store, offset), { engine }), { code: 'EIO' });
      await assert.rejects(Broker.check(withBadSector(store, offset, 'EACCES'), { engine }), { code: 'EACCES' });
      assert.deepEqual(snapshot(store.folder), before);
    });
  }
});
