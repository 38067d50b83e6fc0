import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, cpSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { Broker } from 'leveret';
import { root } from '../support/program.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { BODIES, damage, fill, segmentOf } from './stores.mjs';

const BIN = join(root, JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).bin.leveret);

function leveret(args, { cwd, env, nodeArgs = [] } = {}) {
  const options = { cwd, env: { ...process.env, ...env }, encoding: 'utf8', timeout: 60_000 };
  const { status, stdout, stderr } = spawnSync(process.execPath, [...nodeArgs, BIN, ...args], options);
  return { status, stdout, stderr };
}

async function store(t, name = 'data') {
  const parent = realpathSync(scratchFolder(t));
  const folder = join(parent, name);
  await fill(folder);
  return { parent, folder };
}

const filesOf = (folder) => readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]);

describe('leveret', () => {
  it('lists its commands, and explains each', () => {
    const { status, stdout } = leveret(['--help']);
    assert.equal(status, 0);
    assert.match(stdout, /check LOCATION.*\n.*salvage FROM TO/);
    assert.match(leveret(['salvage', '-h']).stdout, /^Usage: leveret salvage FROM TO/);
  });

  it('prints its version', () => {
    const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
    assert.equal(leveret(['--version']).stdout, `${version}\n`);
  });

  it('says so when a store is a file', async (t) => {
    const { parent, folder } = await store(t);
    const file = join(parent, 'file');
    writeFileSync(file, '');
    for (const args of [
      ['check', file],
      ['salvage', folder, file],
    ]) {
      assert.match(leveret(args).stderr, /file is a file, but a store is a folder/);
    }
  });

  for (const [args, expected] of [
    [[], /Name a command: serve, .*check, salvage/],
    [['serve', '--port', '65536'], /--port takes a whole number up to 65535/],
    [['serve', '--frame-max', '1'], /'frameMax' must be/],
    [['serve', '--user', 'ann'], /needs a password/],
    [['serve', '--user', 'ann:secret'], /takes a name alone/],
    [['queues', '--url', 'amqp://127.0.0.1:1'], /takes an HTTP port/],
    [['queues', '--url', 'http://ann:secret@127.0.0.1:1'], /takes no login/],
    [['queues', '--data', 'a', '--user', 'ann'], /cannot go with --data/],
    [['definitions', 'load', 'a'], /'definitions import' or/],
    [['definitions', 'import'], /Missing FILE/],
    [['chekc'], /no command 'chekc'/],
    [['check'], /Missing LOCATION/],
    [['check', ''], /cannot be empty/],
    [['check', 'a', 'b'], /Too many operands/],
    [['check', 'a', '--fast'], /Unknown option '--fast'/],
    [['check', 'memory:'], /stores nothing/],
    [['check', 'nosuch://user:secret@host'], /got 'nosuch:'\n/],
    [['salvage', 'a'], /Missing TO/],
    [['salvage', 'a', './a/'], /the same place/],
  ]) {
    it(`exits with 2 for ${JSON.stringify(args)}`, (t) => {
      const { status, stdout, stderr } = leveret(args, { cwd: scratchFolder(t) });
      assert.deepEqual([status, stdout], [2, '']);
      assert.match(stderr, expected);
    });
  }

  it('answers a wrong command line in JSON if asked', () => {
    const { status, stdout } = leveret(['--json', 'check', '--fast']);
    assert.deepEqual([status, JSON.parse(stdout).error.code], [2, 'LEVERET_USAGE']);
  });

  it('prints control characters as escapes', async (t) => {
    const name = 'a\x1b[2J\x9b\x7f\u202e\nb';
    const escaped = String.raw`a\u001b[2J\u009b\u007f\u202e\u000ab`;
    const { parent, folder } = await store(t, name);
    assert.equal(leveret(['check', folder]).stdout, `${parent}/${escaped} is sound: 3 messages in 1 queue.\n`);
    const { stdout } = leveret(['check', folder, '--json']);
    assert.match(stdout, /^[ -~]+\n$/);
    assert.equal(JSON.parse(stdout).location, folder);

    const broker = await Broker.open(`file:${folder}`);
    writeFileSync(join(folder, 'lock'), name);
    const { stderr } = leveret(['check', folder]);
    await broker.close();
    assert.ok(stderr.includes(`in use by ${escaped}.`), stderr);
  });

  it('shows progress only on a terminal, and clears it', async (t) => {
    const { parent, folder } = await store(t);
    const preload = join(parent, 'slow.cjs');
    const nodeArgs = ['--require', preload];
    const slowClock = 'let now = 0; performance.now = () => (now += 1000);';
    writeFileSync(preload, slowClock);
    assert.equal(leveret(['check', folder], { nodeArgs }).stderr, '');
    writeFileSync(preload, `${slowClock} process.stderr.isTTY = true;`);
    const { stderr } = leveret(['check', folder], { nodeArgs, env: { TERM: 'xterm' } });
    assert.equal(stderr, '\r\x1b[KChecking: 100% of 1 MiB\r\x1b[K');
  });

  it('shows the progress of opening an old store', (t) => {
    const parent = scratchFolder(t);
    const [folder, preload] = ['data', 'slow.cjs'].map((name) => join(parent, name));
    cpSync(join(root, 'tests/storage/golden/v1-closed'), folder, { recursive: true });
    writeFileSync(preload, 'let now = 0; performance.now = () => (now += 1000); process.stderr.isTTY = true;');
    const options = { nodeArgs: ['--require', preload], env: { TERM: 'xterm' } };
    assert.match(leveret(['queues', '--data', folder], options).stderr, /Opening: 100% of 1 MiB/);
    // The fault in this file ends the server once it has opened the store.
    writeFileSync(join(parent, 'faulty.json'), '{"queues": 1}');
    const served = leveret(['serve', '--data', folder, '--definitions', join(parent, 'faulty.json')], options);
    assert.match(served.stderr, /Opening: 100% of 1 MiB/);
  });
});

describe('leveret check', () => {
  it('takes a path or a location', async (t) => {
    const { parent, folder } = await store(t);
    const expected = { status: 0, stdout: `${folder} is sound: 3 messages in 1 queue.\n`, stderr: '' };
    for (const given of [folder, 'data', 'file:./data']) {
      assert.deepEqual(leveret(['check', given], { cwd: parent }), expected);
    }
  });

  it('takes every character of a path as it is', async (t) => {
    const { folder } = await store(t, 'what? 100%41 #1');
    const found = JSON.parse(leveret(['check', '--json', folder]).stdout);
    assert.deepEqual(found, { location: folder, wasClean: true, queues: 1, messages: 3, damage: [] });
  });

  it('reports a torn tail, which is no damage', async (t) => {
    const { folder } = await store(t);
    appendFileSync(segmentOf(folder), 'half a write');
    const { status, stdout } = leveret(['check', folder]);
    assert.equal(status, 0);
    assert.match(stdout, /^Torn tail at segment 2, .*\(12 bytes\)\n.* is sound: 3 messages.*\nIt was not closed/);
  });

  it('names damage, exits with 1, and changes nothing', async (t) => {
    const { folder } = await store(t);
    damage(folder, BODIES[1]);
    const before = filesOf(folder);
    const { status, stdout } = leveret(['check', folder]);
    assert.equal(status, 1);
    assert.match(stdout, /^Damage at segment 2, offset \d+: .*checksum.*\n.* is damaged/);
    const json = leveret(['check', folder, '--json']);
    assert.deepEqual([json.status, JSON.parse(json.stdout).damage.length], [1, 1]);
    assert.deepEqual(filesOf(folder), before);
  });

  it('exits with 3 where there is no store, and creates none', (t) => {
    const parent = scratchFolder(t);
    const { status, stderr } = leveret(['check', join(parent, 'nothing')]);
    assert.deepEqual([status, readdirSync(parent)], [3, []]);
    assert.match(stderr, /There is no journal in/);
  });

  it('exits with 3 while a broker has the store', async (t) => {
    const { folder } = await store(t);
    const broker = await Broker.open(`file:${folder}`);
    const { status, stdout } = leveret(['check', folder, '--json']);
    await broker.close();
    assert.deepEqual([status, JSON.parse(stdout).error.code], [3, 'LEVERET_IN_USE']);
  });
});

describe('leveret salvage', () => {
  it('copies what is whole to a store that opens', async (t) => {
    const { parent, folder } = await store(t);
    damage(folder, BODIES[1]);
    const before = filesOf(folder);
    const { status, stdout } = leveret(['salvage', 'data', 'saved'], { cwd: parent });
    assert.equal(status, 0);
    assert.match(stdout, /^Damage at .*\nCopied 2 messages in 1 queue to .*saved\.\n$/);
    assert.deepEqual(filesOf(folder), before);

    const broker = await Broker.open(`file:${join(parent, 'saved')}`);
    const bodies = (await broker.peek('orders')).map(({ content }) => String(content));
    await broker.close();
    assert.deepEqual(bodies, [BODIES[0], BODIES[2]]);
  });

  it('refuses to write over a store', async (t) => {
    const [{ folder: from }, { folder: to }] = [await store(t), await store(t)];
    const before = filesOf(to);
    const { status, stderr } = leveret(['salvage', from, to]);
    assert.equal(status, 3);
    assert.match(stderr, /holds a broker's data already/);
    assert.deepEqual(filesOf(to), before);
  });
});
