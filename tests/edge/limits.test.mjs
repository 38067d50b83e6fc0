import assert from 'node:assert/strict';
import { once } from 'node:events';
import { describe, it } from 'node:test';
import { connect } from 'leveret';
import WebSocket from 'ws';
import { relay, until } from '../network/setup.mjs';
import { Edge } from './edge.mjs';

const MEMORY_LIMIT = 128e6;
/** Hard caps, which hold between the samples too: 64 MiB for wasm, and 32 MiB for JavaScript's objects. */
const CAPPED = { inspect: true, v8Flags: ['--wasm-max-mem-pages=1024', '--max-old-space-size=32'] };

/** What the isolate holds, garbage included: its heap, its array buffers and the engine. */
async function memoryOf(edge) {
  const wasm = await edge.call('main', 'wasmBytes');
  const inspector = new WebSocket(`ws://127.0.0.1:${edge.workerd.inspectorPort}/main`);
  await once(inspector, 'open');
  const ask = (id, method) =>
    new Promise((resolve) => {
      inspector.on('message', (data) => JSON.parse(data).id === id && resolve(JSON.parse(data).result));
      inspector.send(JSON.stringify({ id, method }));
    });
  const { usedSize, backingStorageSize } = await ask(1, 'Runtime.getHeapUsage');
  inspector.terminate();
  assert.ok(wasm > 0 && usedSize > 0 && backingStorageSize > 0, 'each part is measured');
  return wasm + usedSize + backingStorageSize;
}

describe("within production's limits", { timeout: 240_000 }, () => {
  it('the test worker has them on rows, parameters and the clock', async (context) => {
    const edge = await Edge.during(context);
    assert.deepEqual(await edge.call('main', 'limits'), {
      row: 'A row of 2000001 bytes is over the limit',
      parameters: '101 parameters are over the limit',
      passed: [0, 0],
    });
  });

  it('a consumer that requeues for ever does not starve a timer', async (context) => {
    const edge = await Edge.during(context);
    assert.deepEqual(await edge.call('main', 'requeueUntilTimer'), { hasFired: true });
  });

  it('the largest message is stored, though it is larger than a row', async (context) => {
    const edge = await Edge.during(context);
    await edge.call('main', 'publish', { queue: 'large', count: 20, size: 2 << 20 });
    await edge.kill();
    await edge.start();
    assert.deepEqual(await edge.call('main', 'drain', { queue: 'large', count: 20 }), [0]);
  });

  // A WebSocket cannot be paused, so all that a client sends arrives in the isolate.
  for (const [door, login, reason, least] of [
    ['login', 'shop:carrots', /Unexpected close/, 1],
    ['trusted', undefined, /past its memory limit/, 16],
  ]) {
    it(`a blocked publisher that keeps sending is stopped (${door})`, { timeout: 90_000 }, async (context) => {
      // The database is nearly full, so the first message blocks its publisher, and none can be spilled.
      const edge = await Edge.during(context, { ...CAPPED, variables: { OTHER_DATA: '950000000' } });
      await edge.call('main', 'setUser', { name: 'shop', password: 'carrots' });
      const connection = await connect(edge.socketUrl('main', door, login));
      const channel = await connection.createChannel();
      await channel.assertQueue('transient', { durable: false });
      const failed = new Promise((resolve) => {
        for (const emitter of [connection, channel]) emitter.on('error', resolve);
      });
      const body = Buffer.alloc(1e6);
      for (let i = 0; i < 60; i++) channel.sendToQueue('transient', body);

      assert.match((await failed).message, reason);
      const [{ ready }] = await edge.call('main', 'queues');
      assert.ok(ready >= least && ready < 40, `the broker runs on, with ${ready} messages`);
    });
  }

  /** A channel whose deliveries stop on their way, from `stall` until `resume`. */
  async function slowReader(context, edge) {
    const link = await relay(context, new URL(edge.workerd.url).port);
    const connection = await connect(`${link.url.replace('amqp', 'ws')}/main/trusted?vhost=/`);
    const channel = await connection.on('error', () => {}).createConfirmChannel();
    return { channel, stall: link.mute, resume: link.unmute };
  }

  for (const noAck of [false, true]) {
    it(`a slow consumer with no prefetch is held back, and then gets all (noAck: ${noAck})`, async (context) => {
      const edge = await Edge.during(context, CAPPED);
      const count = 100;
      await edge.call('main', 'publish', { queue: 'large', count, size: 1e6 });
      const { channel, stall, resume } = await slowReader(context, edge);
      const numbers = [];
      stall();
      channel.consume('large', ({ content }) => numbers.push(content.readUInt32BE(1e6 - 4)), { noAck });
      let before = count;
      const ready = await until(async () => {
        const [[{ ready }], last] = [await edge.call('main', 'queues'), before];
        before = ready;
        return ready < count && ready === last && [ready];
      });
      assert.ok(ready[0] > count - 30, `${ready} messages still wait`);
      resume();
      await until(() => numbers.length === count);
      assert.deepEqual(numbers, [...Array(count).keys()]);
    });
  }

  it('nor does it lose any when many queues fill at once', async (context) => {
    const edge = await Edge.during(context, CAPPED);
    const { channel, stall, resume } = await slowReader(context, edge);
    let [received, isClosed] = [0, false];
    channel.on('close', () => {
      isClosed = true;
    });
    for (let n = 0; n < 40; n++) {
      const { queue } = await channel.assertQueue('', { durable: false });
      await channel.bindQueue(queue, 'amq.fanout', '');
      await channel.consume(queue, () => received++, { noAck: true });
    }
    stall();
    channel.publish('amq.fanout', '', Buffer.alloc(1e6));
    await until(async () => (await edge.call('main', 'queues')).some(({ enqueued }) => enqueued > 0));
    resume();
    await until(() => received === 40 || isClosed);
    assert.equal(received, 40);
  });

  it('a runtime that cannot say what is unsent gets no WebSocket', async (context) => {
    const edge = await Edge.during(context);
    await edge.call('main', 'hideBufferedAmount');
    const socket = new WebSocket(edge.socketUrl('main', 'trusted')).on('error', () => {});
    const [, { statusCode }] = await Promise.race([
      once(socket, 'unexpected-response'),
      once(socket, 'open').then(() => [0, {}]),
    ]);
    socket.terminate();
    assert.equal(statusCode, 501);
  });

  it('a backlog of 400 MB is stored, recovered and drained in 128 MB', async (context) => {
    const edge = await Edge.during(context, CAPPED);
    const [queue, count, size] = ['backlog', 5000, 10_000];
    const starts = Array.from({ length: 8 }, (_, round) => round * count);
    let peak = 0;
    const sample = async () => {
      peak = Math.max(peak, await memoryOf(edge));
      assert.ok(peak < MEMORY_LIMIT, `the isolate holds ${peak} bytes`);
    };
    for (const from of starts) {
      await edge.call('main', 'publish', { queue, from, count, size });
      await sample();
    }
    await edge.kill();
    await edge.start();
    await sample();
    for (const from of starts) {
      assert.deepEqual(await edge.call('main', 'drain', { queue, count }), [from]);
      await sample();
    }
    context.diagnostic(`the largest sample was ${Math.round(peak / 1e6)} MB`);
  });
});
