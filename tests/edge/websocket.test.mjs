import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createConnection, createServer } from 'node:net';
import { after, before, describe, it } from 'node:test';
import { connect } from 'leveret';
import WebSocket from 'ws';
import { bodyOf, receive } from '../support/observe.mjs';
import { Edge } from './edge.mjs';

describe('AMQP over WebSocket to a Durable Object', { timeout: 120_000 }, () => {
  const edge = new Edge();
  before(async () => {
    await edge.start();
    await edge.call('main', 'setUser', { name: 'shop', password: 'carrots' });
  });
  after(() => edge.remove());

  async function expectRoundTrip(url) {
    const connection = await connect(url);
    const channel = await connection.createConfirmChannel();
    const { queue } = await channel.assertQueue('');
    const body = Buffer.alloc(1_500_000, 'leveret');
    channel.sendToQueue(queue, body, { persistent: true });
    await channel.waitForConfirms();
    const [message] = await receive(channel, queue, 1);
    assert.ok(message.content.equals(body));
    await connection.close();
  }

  /** Resolves to the status of the answer to an upgrade, and the subprotocol in it. */
  async function upgrade(door, origin) {
    const socket = new WebSocket(edge.socketUrl('main', door), ['chat', 'amqp'], { origin }).on('error', () => {});
    const response = await new Promise((resolve) => {
      socket.on('upgrade', resolve).on('unexpected-response', (_, refusal) => resolve(refusal));
    });
    socket.terminate();
    return [response.statusCode, response.headers['sec-websocket-protocol']];
  }

  it('carries messages for a user who logs in', () => expectRoundTrip(edge.socketUrl('main', 'login', 'shop:carrots')));

  it('needs no user when the worker says that the client is trusted', () =>
    expectRoundTrip(edge.socketUrl('main', 'trusted')));

  for (const login of ['guest:guest', 'shop:turnips', 'nobody:carrots']) {
    it(`refuses ${login}`, () => assert.rejects(connect(edge.socketUrl('main', 'login', login)), /ACCESS.REFUSED/));
  }

  for (const door of ['login', 'trusted']) {
    it(`lets in only pages of its own origin and of the listed ones (${door})`, async () => {
      for (const origin of [edge.workerd.url, 'https://app.example']) {
        assert.deepEqual(await upgrade(door, origin), [101, 'amqp']);
      }
      for (const origin of ['https://other.example', 'https://app.example.other.example', 'null']) {
        assert.deepEqual(await upgrade(door, origin), [403, undefined]);
      }
    });
  }

  it('answers a plain request with 426', async () => {
    assert.equal((await fetch(`${edge.workerd.url}/main/login`)).status, 426);
  });

  it('hangs up on a client that does not speak AMQP', async () => {
    const socket = new WebSocket(edge.socketUrl('main', 'login'));
    await once(socket, 'open');
    socket.send('Hello, is this a chat?');
    await once(socket, 'close');
  });

  it('requeues what a client held when its socket is cut', async () => {
    const connection = await connect(edge.socketUrl('main', 'trusted'));
    const channel = await connection.createChannel();
    await channel.assertQueue('held');
    channel.sendToQueue('held', Buffer.from('job'));

    const relay = await cuttableRelay(new URL(edge.workerd.url).port);
    const doomed = await connect(`ws://127.0.0.1:${relay.port}/main/trusted?vhost=/`);
    await receive(await doomed.on('error', () => {}).createChannel(), 'held', 1);
    relay.cut();

    const [message] = await receive(channel, 'held', 1);
    assert.deepEqual([bodyOf(message), message.fields.redelivered], ['job', true]);
    await connection.close();
  });
});

/** Passes one connection on to a port, until it is cut with no word to either side. */
async function cuttableRelay(port) {
  const sockets = [];
  const server = createServer((near) => {
    const far = createConnection(port, '127.0.0.1');
    sockets.push(near, far);
    near.pipe(far).pipe(near);
    server.close();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, cut: () => sockets.map((socket) => socket.destroy()) };
}
