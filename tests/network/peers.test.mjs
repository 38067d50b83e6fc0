import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { ManualClock } from 'leveret/testing';
import { next, receive, send, takeAll } from '../support/observe.mjs';
import { runProgram } from '../support/program.mjs';
import { HEARTBEAT, method, publish, RawClient } from '../support/raw-client.mjs';
import { serve, until, visit } from './setup.mjs';

/** A raw client that holds the one message of `jobs`. */
async function holder(t, { port, local }, tuning) {
  send(local, 'jobs', 'held');
  const client = await RawClient.open(t, port, tuning);
  await client.call('BasicConsume', { queue: 'jobs' });
  await client.skipTo('body');
  return client;
}

describe('a client that goes away', { concurrency: true }, () => {
  for (const way of ['end', 'resetAndDestroy']) {
    it(`by ${way} has its messages requeued`, async (t) => {
      const served = await serve(t);
      (await holder(t, served)).socket[way]();
      const [message] = await receive(served.local, 'jobs', 1);
      assert.equal(message.fields.redelivered, true);
    });
  }

  it('has its last acks and publishes counted, but not half a message', async (t) => {
    const served = await serve(t);
    const client = await holder(t, served);
    client.send(method(1, 'BasicAck', { deliveryTag: 1 }), publish('jobs', 'whole'));
    client.socket.end(publish('jobs', 'half').subarray(0, -3));
    await until(async () => (await served.jobs()).consumers === 0);
    assert.deepEqual(await takeAll(served.local, 'jobs'), ['whole']);
  });

  it('in silence is closed after two heartbeats, and has its messages requeued', async (t) => {
    const served = await serve(t);
    const client = await holder(t, served, { heartbeat: 1 });
    assert.match((await client.skipTo('ConnectionClose')).replyText, /missed heartbeats from client, timeout: 1s/);
    await client.expect('end');
    assert.deepEqual(await takeAll(served.local, 'jobs'), ['held']);
  });

  it('is not one that only sends heartbeats, whatever a ManualClock does', async (t) => {
    const clock = new ManualClock();
    const served = await serve(t, { clock });
    const client = await holder(t, served, { heartbeat: 1 });
    const newcomer = await RawClient.dial(t, served.port);
    await newcomer.logIn();
    await clock.advance(86_400_000);
    newcomer.tune();
    await newcomer.expect('ConnectionOpenOk');
    for (let beats = 0; beats < 6; beats++) {
      await client.expect('heartbeat');
      client.send(HEARTBEAT);
    }
    assert.equal((await served.jobs()).unacked, 1);
  });
});

describe('a slow reader', () => {
  it('gets no more than its buffers hold while others go on, and the rest when it reads again', async (t) => {
    const { url, local, jobs } = await serve(t);
    const { connection, channel } = await visit(t, url);
    let received = 0;
    await channel.consume('jobs', () => received++, { noAck: true });
    const { stream } = connection.connection;
    const { read } = stream;
    stream.read = () => null;
    for (let n = 0; n < 1000; n++) local.sendToQueue('jobs', Buffer.alloc(64 << 10));
    await local.waitForConfirms();
    const other = await visit(t, url);
    assert.ok(await other.channel.get('jobs', { noAck: true }));
    // The system's socket buffers take some megabytes too.
    const { delivered } = await jobs();
    assert.ok(delivered < 400, `${delivered} were delivered`);
    stream.read = read;
    stream.emit('readable');
    await until(() => received === 999);
  });

  it('that keeps asking for messages is cut off, with its other requests', async (t) => {
    const { port, url, local, jobs } = await serve(t, { maxMessageSize: 64 << 10 });
    for (let n = 0; n < 1000; n++) local.sendToQueue('jobs', Buffer.alloc(64 << 10));
    await local.waitForConfirms();
    const client = await RawClient.open(t, port);
    client.socket.pause();
    client.send(...Array(1000).fill(method(1, 'BasicGet', { queue: 'jobs' })));
    await until(async () => {
      const { delivered, unacked } = await jobs();
      return delivered > 0 && unacked === 0;
    });
    await (await visit(t, url)).channel.checkQueue('jobs');
    const { delivered } = await jobs();
    assert.ok(delivered < 600, `${delivered} were delivered`);
  });
});

describe('a blocked publisher', () => {
  it('is held back past its heartbeats, and released without loss', async (t) => {
    const { broker, url, port, local } = await serve(t, { memoryLimit: 1 << 20, maxMessageSize: 64 << 10 });
    const { connection, channel } = await visit(t, `${url}?heartbeat=1`);
    const [blocked, unblocked] = [next(connection, 'blocked'), next(connection, 'unblocked')];
    for (let n = 0; n < 1000; n++) channel.sendToQueue('jobs', Buffer.alloc(10_000), { messageId: `${n}` });
    assert.deepEqual(await blocked, ['low on memory']);
    // A silent client takes as long to be closed as this one would.
    await (await RawClient.open(t, port, { heartbeat: 1 })).skipTo('ConnectionClose');
    const { memoryUsed } = await broker.stats();
    assert.ok(memoryUsed < 1.5 * 2 ** 20, `${memoryUsed} bytes are used`);
    const messages = await receive(local, 'jobs', 1000, { noAck: true });
    assert.ok(messages.every(({ properties }, n) => properties.messageId === `${n}`));
    await Promise.all([unblocked, channel.waitForConfirms()]);
  });
});

describe('closing', { concurrency: true }, () => {
  it('a listener closes its own clients with 320, and frees its port', async (t) => {
    const served = await serve(t);
    const other = await visit(t, (await served.broker.listen({ port: 0 })).url);
    const { connection, channel } = await visit(t, served.url);
    send(served.local, 'jobs', 'held');
    await channel.get('jobs');
    const [[error]] = await Promise.all([next(connection, 'close'), served.listener.close(), served.listener.close()]);
    assert.match(error.message, /320 .*the listener is closing/);
    assert.deepEqual(await takeAll(other.channel, 'jobs'), ['held']);
    await served.broker.listen({ port: served.port });
  });

  it('a broker closes its clients with 320, and refuses to listen again', async (t) => {
    const { broker, url } = await serve(t);
    const { connection } = await visit(t, url);
    const [[error]] = await Promise.all([next(connection, 'close'), broker.close()]);
    assert.equal(error.code, 320);
    await assert.rejects(broker.listen({ port: 0 }), /The broker is closed/);
  });

  // In a process of its own, where nothing else keeps the event loop alive until the promise settles.
  async function closeOnStubborn({ what, isBlocked }) {
    const { Broker } = await import('leveret');
    const { RawClient, publish } = await import('./tests/support/raw-client.mjs');
    const broker = await Broker.open('memory:', { memoryLimit: 100_000 });
    const listener = await broker.listen({ port: 0 });
    const test = { after() {} };
    const clients = [await RawClient.dial(test, listener.port), await RawClient.open(test, listener.port)];
    await clients[1].call('QueueDeclare', { queue: 'jobs' });
    if (isBlocked) {
      clients[1].send(...Array(40).fill(publish('jobs', 'x'.repeat(10_000))));
      while ((await broker.stats()).memoryUsed < 100_000) await new Promise((resolve) => setTimeout(resolve, 10));
    }
    for (const { socket } of clients) socket.pause().unref();
    await { broker, listener }[what].close();
    console.log('closed');
  }

  for (const what of ['listener', 'broker']) {
    for (const isBlocked of [false, true]) {
      it(`a ${what} outlasts ${isBlocked ? 'blocked ' : ''}clients that neither answer nor hang up`, async () => {
        const ending = await runProgram(closeOnStubborn, { what, isBlocked });
        assert.deepEqual(ending, { code: 0, lines: ['closed'], stderr: '' });
      });
    }
  }
});

it('a client is not cut off for what the broker delivers to it in one turn', async (t) => {
  const { url } = await serve(t, { maxMessageSize: 1 << 20 });
  const { connection, channel } = await visit(t, url);
  let [received, isClosed] = [0, false];
  connection.on('close', () => {
    isClosed = true;
  });
  for (let n = 0; n < 40; n++) {
    const { queue } = await channel.assertQueue('', { durable: false });
    await channel.bindQueue(queue, 'amq.fanout', '');
    await channel.consume(queue, () => received++, { noAck: true });
  }
  channel.publish('amq.fanout', '', Buffer.alloc(1e6));
  await until(() => received === 40 || isClosed);
  assert.equal(received, 40);
});
