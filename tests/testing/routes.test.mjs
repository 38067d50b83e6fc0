import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { Broker, connect, credentials } from 'leveret';
import callbackApi from 'leveret/callback_api';
import { TestBroker } from 'leveret/testing';
import { openBroker, openJobs, openTrap } from './support.mjs';

test('every spelling of a routed URL reaches the broker', async (t) => {
  const trap = await openTrap(t);
  const { port } = trap;
  const broker = await openBroker(t, { url: { hostname: '127.0.0.1', port, vhost: 'a/b' } });
  const url = `${trap.url}/a%2Fb`;
  const ways = [
    [url],
    [`AMQP://app:p%40ss@127.0.0.1:${port}/a%2fb?heartbeat=5&frameMax=8192&other=1`],
    [{ protocol: 'amqp', hostname: '127.0.0.1', port: `${port}`, vhost: 'a/b', username: 'app', password: '' }],
    [url, { credentials: credentials.amqplain('app', 'secret'), timeout: 1000 }],
    [url, { credentials: credentials.external() }],
    [url, { recovery: true }],
  ];
  for (const way of ways) {
    const { model, send } = await openJobs(connect(...way));
    await send('hello');
    await model.close();
  }
  await promisify(callbackApi.connect)(url);
  const [{ vhost, ready }] = await broker.queues();
  assert.deepEqual([vhost, ready, trap.visits], ['a/b', ways.length, 0]);
});

test("the URL's user is the one that userId must name", async (t) => {
  const { url } = await openTrap(t);
  await openBroker(t, { url });
  const { channel, send } = await openJobs(connect(url.replace('//', '//app:secret@')));
  channel.on('error', () => {});
  assert.deepEqual([await send('a', { userId: 'app' }), await send('b', { userId: 'guest' })], [true, false]);
});

test('another port, virtual host or protocol goes to the network', async (t) => {
  const [trap, other] = [await openTrap(t), await openTrap(t)];
  await openBroker(t, { url: trap.url });
  for (const url of [other.url, `${trap.url}/elsewhere`, trap.url.replace('amqp', 'amqps')]) {
    await assert.rejects(connect(url));
  }
  assert.deepEqual([trap.visits, other.visits], [2, 1]);
});

test('a route for another host does not catch this one', async (t) => {
  const trap = await openTrap(t);
  await openBroker(t, { url: `amqp://[::1]:${trap.port}` });
  await assert.rejects(connect(trap.url));
  assert.equal(trap.visits, 1);
});

test('a URL goes to the network before it is routed, and once that is undone', async (t) => {
  const trap = await openTrap(t);
  const broker = await openBroker(t);
  await assert.rejects(connect(trap.url));
  const unroute = broker.route(trap.url);
  await connect(trap.url);
  unroute();
  await assert.rejects(connect(trap.url));
  broker.route(trap.url);
  unroute();
  await connect(trap.url);
  await broker[Symbol.asyncDispose]();
  assert.equal(trap.visits, 2);
  assert.throws(() => broker.route(trap.url), /is closed/);
});

test("a closed broker's URL is refused until it is routed again or released", async (t) => {
  const trap = await openTrap(t);
  const first = await openBroker(t, { url: trap.url });
  await first.close();
  await assert.rejects(connect(trap.url), { code: 'ECONNREFUSED', message: /test broker.*is closed/ });
  const second = await openBroker(t);
  const unroute = second.route(trap.url);
  await first.close();
  first.releaseRoutes();
  await connect(trap.url);
  await second.close();
  await assert.rejects(connect(trap.url), { code: 'ECONNREFUSED' });
  assert.equal(trap.visits, 0);
  unroute();
  await assert.rejects(connect(trap.url));
  const third = await openBroker(t, { url: trap.url });
  await third.close();
  third.releaseRoutes();
  await assert.rejects(connect(trap.url));
  assert.equal(trap.visits, 2);
});

test('recovery that outlives its test broker stays off the network, even after a release', async (t) => {
  const trap = await openTrap(t);
  const broker = await openBroker(t, { url: trap.url });
  const model = await connect(trap.url, { recovery: { initialDelay: 1 } });
  t.after(() => model.close());
  broker.releaseRoutes();
  const [[error]] = await Promise.all([once(model, 'connect-failed'), broker.close()]);
  assert.deepEqual([error.code, trap.visits], ['ECONNREFUSED', 0]);
});

test('a second route is refused without its password, and leaves the first', async (t) => {
  const { url } = await openTrap(t);
  const first = await openBroker(t, { url });
  await assert.rejects(TestBroker.open({ url: `${url.replace('//', '//app:secret@')}/?heartbeat=1` }), {
    message: `${url}/%2F is routed to a test broker already. Close that one first, or give each test its own URL.`,
  });
  await openJobs(connect(url));
  assert.equal((await first.queues()).length, 1);
});

test('what is not an AMQP URL cannot be routed', async () => {
  for (const url of [undefined, null, '', 'memory:', 'ws://127.0.0.1:1', 5672]) {
    await assert.rejects(TestBroker.open({ url }), /must start with amqp:/);
  }
});

test('test brokers are private', async (t) => {
  const [one, other] = [await openBroker(t), await openBroker(t)];
  await openJobs(one.connect());
  const plain = await Broker.open('memory:');
  t.after(() => plain.close());
  assert.deepEqual([await other.queues(), await plain.queues()], [[], []]);
});
