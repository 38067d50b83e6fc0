// node smoke.mjs native|wasm
// Copy it into an application that has the tarball installed. It checks that the default engine is the one named, and
// tries what differs between platforms: loading, the folder's lock, a kill, and a socket. It imports no other test code.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Broker, connect } from 'leveret';

const require = createRequire(import.meta.url);

async function storeAndStay(engine, location) {
  const broker = await Broker.open(location, { engine });
  const channel = await (await broker.connect()).createConfirmChannel();
  await channel.assertQueue('jobs');
  channel.sendToQueue('jobs', Buffer.from('survivor'), { persistent: true });
  await channel.waitForConfirms();
  process.once('disconnect', () => broker.close()).send('confirmed');
}

async function loadEveryEntry() {
  const subpaths = Object.keys(require('leveret/package.json').exports).filter((path) => !path.endsWith('.json'));
  for (const name of subpaths.map((path) => `leveret${path.slice(1)}`)) {
    assert.equal((await import(name)).default, require(name), name);
  }
}

async function surviveKill(engine, location) {
  const owner = fork(new URL(import.meta.url), [engine, location]);
  const ended = once(owner, 'exit');
  try {
    assert.equal((await Promise.race([once(owner, 'message'), ended]))[0], 'confirmed');
    await assert.rejects(Broker.open(location, { engine }), { code: 'LEVERET_IN_USE' });
  } finally {
    owner.kill('SIGKILL');
    await ended;
  }

  const broker = await Broker.open(location, { engine });
  const connection = await connect((await broker.listen({ port: 0 })).url);
  const message = await (await connection.createChannel()).get('jobs', { noAck: true });
  assert.equal(message.content?.toString(), 'survivor');
  await connection.close();
  await broker.close();
}

async function check(expected) {
  await loadEveryEntry();
  const broker = await Broker.open('memory:');
  assert.equal(broker.engine, expected);
  await broker.close();
  for (const engine of new Set([expected, 'wasm'])) {
    const folder = mkdtempSync(join(tmpdir(), 'leveret-smoke-'));
    await surviveKill(engine, pathToFileURL(folder).href).finally(() => rmSync(folder, { recursive: true }));
  }
  console.log(`Node ${process.versions.node} on ${process.platform}-${process.arch} runs it on ${expected}`);
}

const [engine, location] = process.argv.slice(2);
await (location ? storeAndStay(engine, location) : check(engine));
