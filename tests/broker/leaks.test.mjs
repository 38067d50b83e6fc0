import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onEachEngine } from '../support/broker.mjs';
import { programArguments, runNode } from '../support/program.mjs';
import { scratchFolder } from '../support/scratch.mjs';

const BROKERS = 30;

/** Prints what the process holds before and after some brokers' lives. It keeps the first `kept` of them open. */
async function openAndClose({ engine, location, listens, brokers, kept = 0 }) {
  const { readdirSync } = await import('node:fs');
  const { setTimeout: pause } = await import('node:timers/promises');
  const { Broker, connect } = await import('leveret');
  const watched = [];
  const open = [];

  async function live(name, isKept) {
    const broker = await Broker.open(location + name, { engine });
    const connection = await (listens ? connect((await broker.listen({ port: 0 })).url) : broker.connect());
    const channel = await connection.on('error', () => {}).createChannel();
    await channel.assertQueue('jobs', { messageTtl: 60_000 });
    await channel.prefetch(1);
    for (const text of ['held', 'waiting']) channel.sendToQueue('jobs', Buffer.from(text), { persistent: true });
    await new Promise((resolve) => channel.consume('jobs', resolve));
    watched.push(new WeakRef(broker), new WeakRef(connection), new WeakRef(channel));
    if (isKept) open.push(broker);
    else await Promise.all([new Promise((resolve) => connection.once('close', resolve)), broker.close()]);
  }

  async function holdings() {
    for (let pass = 0; pass < 3; pass++) await pause(1).then(() => globalThis.gc());
    return {
      objects: watched.filter((reference) => reference.deref()).length,
      resources: process.getActiveResourcesInfo().sort(),
      descriptors: readdirSync('/dev/fd').length,
      listeners: process.eventNames().map((name) => [String(name), process.listenerCount(name)]),
    };
  }

  // The first one loads what all share.
  await live('first');
  const before = await holdings();
  for (let n = 0; n < brokers; n++) await live(n, n < kept);
  console.log(JSON.stringify({ before, after: await holdings() }));
  for (const broker of open) await broker.close();
}

const run = (input) =>
  JSON.parse(runNode(['--expose-gc', ...programArguments(openAndClose, { brokers: BROKERS, ...input })]));

function assertNothingIsLeft(input) {
  const { before, after } = run(input);
  assert.deepEqual(after, before);
}

onEachEngine((engine) => {
  test('closed memory brokers leave nothing behind', () => assertNothingIsLeft({ engine, location: 'memory:' }));

  test('closed brokers with a folder and a port leave nothing behind', (t) => {
    assertNothingIsLeft({ engine, location: `file:${scratchFolder(t)}/`, listens: true });
  });
});

test('a broker that is left open is noticed', () => {
  const { before, after } = run({ location: 'memory:', listens: true, brokers: 2, kept: 1 });
  assert.ok(after.objects > before.objects && after.descriptors > before.descriptors);
});

/** Prints how many of its closed listeners a broker that is still open keeps. */
async function closeListeners() {
  const { setTimeout: pause } = await import('node:timers/promises');
  const { Broker } = await import('leveret');
  const broker = await Broker.open('memory:');
  async function listenAndClose() {
    const listener = await broker.listen({ port: 0 });
    await listener.close();
    return new WeakRef(listener);
  }
  const watched = await Promise.all(Array.from({ length: 5 }, listenAndClose));
  await pause();
  globalThis.gc();
  console.log(watched.filter((listener) => listener.deref()).length);
  await broker.close();
}

test('a broker forgets its closed listeners', () => {
  assert.equal(runNode(['--expose-gc', ...programArguments(closeListeners, {})]).trim(), '0');
});
