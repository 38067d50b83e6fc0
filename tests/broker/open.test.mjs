import assert from 'node:assert/strict';
import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { inspect } from 'node:util';
import * as leveret from 'leveret';
import * as testing from 'leveret/testing';
import { onEachEngine, openBroker } from '../support/broker.mjs';
import { next, send, takeAll } from '../support/observe.mjs';
import { root, runProgram } from '../support/program.mjs';

const { Broker, connect } = leveret;
const require = createRequire(import.meta.url);

async function jobsOn(connecting) {
  const channel = await (await connecting).createChannel();
  await channel.assertQueue('jobs');
  return channel;
}

async function leaveMessage(connecting) {
  send(await jobsOn(connecting), 'jobs', 'a');
  await (await connecting).close();
}

const messagesOn = async (connecting) => takeAll(await jobsOn(connecting), 'jobs');

test('a location names one broker, which outlasts its connections, whatever the query keys', async () => {
  await leaveMessage(connect('memory:one?heartbeat=5'));
  assert.deepEqual(await messagesOn(connect('memory:two')), []);
  assert.deepEqual(await messagesOn(connect('MEMORY:one?frameMax=8192&locale=en_US')), ['a']);
});

test('calls that race for a location get one broker', async () => {
  const [first, second] = await Promise.all([Broker.open('memory:race'), Broker.open('memory:race')]);
  assert.equal(first, second);
});

test("connect shares 'memory:', and Broker.open makes a private one each time", async () => {
  await leaveMessage(connect('memory:'));
  await leaveMessage((await Broker.open('memory:')).connect());
  assert.deepEqual(await (await Broker.open('memory:')).queues(), []);
  assert.deepEqual(await messagesOn(connect('memory:')), ['a']);
});

test('import and require share brokers and classes', async () => {
  await leaveMessage(require('leveret').connect('memory:formats'));
  assert.deepEqual(await messagesOn(connect('memory:formats')), ['a']);
  assert.equal(require('leveret').IllegalOperationError, leveret.IllegalOperationError);
  assert.equal(require('leveret/testing').ManualClock, testing.ManualClock);
});

test('a named broker takes options only when it is created, and closing it frees the name', async () => {
  const broker = await Broker.open('memory:named', { engine: 'wasm' });
  await leaveMessage(connect('memory:named'));
  assert.equal((await broker.queues())[0].ready, 1);
  await assert.rejects(Broker.open('memory:named', { memoryLimit: 1 }), /is open already/);
  await broker.close();
  assert.deepEqual(await messagesOn(connect('memory:named')), []);
});

test('a location is required, and a wrong one is not echoed', async () => {
  await assert.rejects(Broker.open(), { name: 'TypeError', message: /location; got undefined$/ });
  await assert.rejects(Broker.open('other://user:secret@host'), { name: 'TypeError', message: /got 'other:'$/ });
});

for (const [name, values] of Object.entries({
  engine: ['fast', null],
  clock: [Date, 0],
  memoryLimit: [0, 1.5, '1', Infinity],
  maxMessageSize: [0, 2 ** 30],
  maxTableNesting: [0, 251],
  consumerTimeout: [0, Number.NaN],
  unroutable: ['drop'],
  vhosts: ['one', [1]],
})) {
  test(`the option ${name} refuses ${inspect(values)}`, async () => {
    const expected = { name: 'TypeError', message: new RegExp(`^Option '${name}' must be `) };
    for (const value of values) await assert.rejects(Broker.open('memory:', { [name]: value }), expected);
  });
}

test('an unknown option is named', async () => {
  await assert.rejects(Broker.open('memory:', { memorylimit: 1 }), /^TypeError: Unknown option 'memorylimit'/);
});

test('a limit that only native can hold is refused on wasm, and leaves the name free', async () => {
  const memoryLimit = 2 ** 33;
  await assert.rejects(Broker.open('memory:large', { engine: 'wasm', memoryLimit }), RangeError);
  const broker = await Broker.open('memory:large', { memoryLimit });
  assert.deepEqual([broker.engine, (await broker.stats()).memoryLimit], ['native', memoryLimit]);
});

for (const state of ['missing', 'damaged']) {
  test(`with the addon ${state}, the default is wasm and asking for native is an error`, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), 'leveret-'));
    t.after(() => rm(folder, { recursive: true }));
    await cp(join(root, 'dist'), folder, { recursive: true, filter: (path) => !/(\.node|types)$/.test(path) });
    if (state === 'damaged') await writeFile(join(folder, `leveret.${process.platform}-${process.arch}.node`), 'text');
    const { lines } = await runProgram(
      async (entry) => {
        const { Broker } = await import((await import('node:url')).pathToFileURL(entry));
        const broker = await Broker.open('memory:');
        const channel = await (await broker.connect()).createChannel();
        console.log(broker.engine, (await channel.assertQueue('jobs')).queue);
        await Broker.open('memory:', { engine: 'native' }).catch((error) => console.log(error.message));
      },
      join(folder, 'index.mjs'),
    );
    assert.equal(lines[0], 'wasm jobs');
    assert.match(lines[1], /^The native engine cannot load on .* Use engine: 'wasm'\.$/);
  });
}

onEachEngine((engine) => {
  test('the engine that was asked for runs', async (t) => {
    assert.equal((await openBroker(t, { engine })).broker.engine, engine);
  });

  test('virtual hosts are separate, and an unknown one is refused', async (t) => {
    const { broker } = await openBroker(t, { engine, vhosts: ['shop', 'shop', '/'] });
    await leaveMessage(broker.connect({ vhost: 'shop' }));
    assert.deepEqual(
      (await broker.queues()).map(({ vhost, ready }) => [vhost, ready]),
      [
        ['/', 0],
        ['shop', 1],
      ],
    );
    assert.equal((await broker.peek('jobs', { vhost: 'shop' })).length, 1);
    const error = await broker.connect({ vhost: 'other' }).catch((thrown) => thrown);
    assert.equal(error.message, 'Expected ConnectionOpenOk; got <ConnectionClose channel:0>');
    assert.match(error.cause.message, /vhost other not found/);
  });

  test("unroutable: 'nack' nacks a publish that reaches no queue", async (t) => {
    const { connection } = await openBroker(t, { engine, unroutable: 'nack' });
    const channel = await connection.createConfirmChannel();
    send(channel, 'missing', 'a');
    await assert.rejects(channel.waitForConfirms(), { message: 'message nacked' });
  });

  test('maxMessageSize admits that size and no more', async (t) => {
    const { broker, channel } = await openBroker(t, { engine, maxMessageSize: 3 });
    send(channel, 'jobs', 'abc', 'abcd');
    assert.match((await next(channel, 'error'))[0].message, /message size 4 is larger than configured max size 3/);
    assert.equal((await broker.queues())[0].ready, 1);
  });

  test('maxTableNesting refuses deeper headers', async (t) => {
    const { broker, connection, channel } = await openBroker(t, { engine, maxTableNesting: 3 });
    channel.sendToQueue('jobs', Buffer.alloc(0), { headers: { a: { b: 1 } } });
    channel.sendToQueue('jobs', Buffer.alloc(0), { headers: { a: { b: { c: { d: { e: 1 } } } } } });
    assert.equal((await next(connection, 'error'))[0].code, 502);
    assert.equal((await broker.queues())[0].ready, 1);
  });
});
