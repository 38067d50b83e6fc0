// One broker to a folder, and how it is shared.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import fs, { cpSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { Broker, connect } from 'leveret';
import { onEachEngine } from '../support/broker.mjs';
import { bodyOf, next, takeAll } from '../support/observe.mjs';
import { needs } from '../support/outside.mjs';
import { programArguments, root, runProgram } from '../support/program.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { otherEngine, PERSISTENT, persist, Store } from './store.mjs';

const inUseBy = (pid) => new RegExp(`in use by process ${pid} on .*connect\\(\\).*leveret serve`);

describe('connect()', () => {
  test('shares one broker however the folder is spelled, and closes it with the last connection', async (t) => {
    const store = new Store(t);
    const first = await connect(store.location);
    await (await first.createChannel()).assertQueue('jobs');
    symlinkSync(store.folder, `${store.folder}-link`, 'junction');
    const spellings = [
      `file:${relative('.', store.folder)}/`,
      `${pathToFileURL(store.folder)}?heartbeat=5`,
      `${store.location}-link`,
    ];
    const others = await Promise.all(spellings.map((spelling) => connect(spelling)));
    await first.close();
    for (const [index, connection] of others.entries()) {
      await assert.rejects(Broker.check(store.location), { code: 'LEVERET_IN_USE' });
      (await connection.createChannel()).sendToQueue('jobs', Buffer.from(`${index}`), PERSISTENT);
      await connection.close();
    }
    assert.deepEqual(await Broker.check(store.location), { wasClean: true, queues: 1, messages: 3, damage: [] });
  });

  test('works at any moment while the last connection is closing', async (t) => {
    const { location } = new Store(t);
    let connection = await connect(location);
    for (let turns = 0; turns < 12; turns++) {
      const channel = await connection.createChannel();
      assert.equal((await channel.assertQueue('jobs')).messageCount, turns);
      channel.sendToQueue('jobs', Buffer.from('a'), PERSISTENT);
      const closing = connection.close();
      for (let i = 0; i < turns; i++) await new Promise(setImmediate);
      [connection] = await Promise.all([connect(location), closing]);
    }
    await connection.close();
  });

  test('shares a broker from Broker.open, and leaves it open', async (t) => {
    const store = new Store(t);
    const { broker, connection } = await store.openJobs('wasm');
    await connection.close();
    const shared = await connect(store.location);
    await persist(await shared.createConfirmChannel(), 'jobs', ['a']);
    await shared.close();
    assert.deepEqual((await broker.peek('jobs')).map(bodyOf), ['a']);
  });

  test('names a location that cannot be a folder', async () => {
    await assert.rejects(connect('file:'), /Expected a folder after 'file:'/);
    await assert.rejects(connect(`file:${join(root, 'package.json')}`), /package\.json/);
  });
});

onEachEngine((engine) => {
  test('a second broker in the process is refused, and the first goes on', async (t) => {
    const store = new Store(t);
    const { broker, channel } = await store.openJobs(engine);
    await assert.rejects(store.open(otherEngine(engine)), { code: 'LEVERET_IN_USE', message: inUseBy(process.pid) });
    await persist(channel, 'jobs', ['a']);
    await broker.close();
    assert.deepEqual(await takeAll((await store.open(otherEngine(engine))).channel, 'jobs'), ['a']);
  });
});

/** Prints the engine or the refusal. With `holds`, it stays until its input ends. */
async function openFolder({ entry, location, engine, holds }) {
  const { Broker } = await import(entry);
  console.log(
    await Broker.open(location, { engine }).then(
      (broker) => broker.engine,
      (error) => error.message,
    ),
  );
  if (holds) process.stdin.resume();
}

function withoutAddon(t) {
  const folder = scratchFolder(t);
  cpSync(join(root, 'dist'), folder, { recursive: true, filter: (path) => !/(\.node|types)$/.test(path) });
  return { entry: pathToFileURL(join(folder, 'index.mjs')).href };
}

const BUILDS = {
  native: () => ({ entry: 'leveret', engine: 'native' }),
  wasm: () => ({ entry: 'leveret', engine: 'wasm' }),
  'wasm with no addon': withoutAddon,
};

describe('between processes', process.platform === 'linux' ? needs('flock') : {}, () => {
  for (const [name, build] of Object.entries(BUILDS)) {
    test(`${name} keeps every build out, until it is killed`, async (t) => {
      const { location } = new Store(t);
      const input = { ...build(t), location };
      const owner = spawn(process.execPath, programArguments(openFolder, { ...input, holds: true }), { cwd: root });
      t.after(() => owner.kill('SIGKILL'));
      const engine = input.engine ?? 'wasm';
      assert.equal(`${await next(owner.stdout, 'data')}`, `${engine}\n`);
      for (const other of Object.values(BUILDS)) {
        assert.match((await runProgram(openFolder, { ...other(t), location })).lines[0], inUseBy(owner.pid));
      }
      owner.kill('SIGKILL');
      await next(owner, 'exit');
      assert.deepEqual((await runProgram(openFolder, input)).lines, [engine]);
    });
  }

  test("the owner's child does not inherit the lock", async (t) => {
    const store = new Store(t);
    const { broker } = await store.open('native');
    const child = spawn(process.execPath, ['--eval', 'process.stdin.resume()']);
    t.after(() => child.kill());
    await next(child, 'spawn');
    await broker.close();
    assert.equal((await Broker.check(store.location)).wasClean, true);
  });
});

test("a folder has the system's spelling, so that letter case does not make two brokers of one", async (t) => {
  const { folder, location } = new Store(t);
  const shouted = folder.replace(/data$/, 'DATA');
  const first = await connect(location);
  await (await first.createChannel()).assertQueue('jobs');
  // As on a file system that ignores case.
  fs.mkdirSync(shouted, { recursive: true });
  t.mock.method(fs.realpathSync, 'native', (path) => (path === shouted ? folder : path));
  const second = await connect(`file:${shouted}`);
  t.after(() => Promise.allSettled([first.close(), second.close()]));
  await (await second.createChannel()).checkQueue('jobs');
  await Promise.all([first.close(), second.close()]);
});

for (const code of ['EROFS', 'EACCES', 'EPERM']) {
  test(`a store whose lock file refuses writing with ${code} can be checked`, async (t) => {
    const store = new Store(t);
    await (await store.openJobs()).broker.close();
    const { openSync } = fs;
    t.mock.method(fs, 'openSync', (path, flags, mode) => {
      if (path === join(store.folder, 'lock') && flags & fs.constants.O_RDWR)
        throw Object.assign(new Error(code), { code });
      return openSync(path, flags, mode);
    });
    assert.equal((await Broker.check(store.location)).queues, 1);
  });
}
