import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, it } from 'node:test';
import { Broker, connect } from 'leveret';
import { WebSocket } from 'ws';
import { openApi } from './api.mjs';

const APP = 'https://app.example';
const message = { routing_key: 'jobs', payload: 'hello' };

/** Resolves to the chosen subprotocol, or to the status of a refusal. */
function shake(url, protocols, headers) {
  const socket = new WebSocket(url, protocols, { headers }).on('error', () => {});
  const opened = once(socket, 'open').then(() => socket.protocol);
  const refused = once(socket, 'unexpected-response').then(([, response]) => response.statusCode);
  return Promise.race([opened, refused]).finally(() => socket.terminate());
}

describe('users of the HTTP port', () => {
  it('need a login for all but the health check', async (t) => {
    const { api, statusOf, get } = await openApi(t);
    assert.deepEqual(await get('/health', { as: '' }), { status: 'ok' });
    assert.deepEqual(await get('/api/whoami'), { name: 'guest', tags: ['administrator'] });
    for (const as of ['', 'guest', 'guest:', 'guest:hunter2', 'nobody:hunter2']) {
      const { status, value } = await api('GET /api/overview', { as });
      assert.deepEqual([status, value], [401, { error: 'not_authorized', reason: 'Login failed' }]);
    }
    assert.equal(await statusOf('GET /api/overview', { headers: { 'x-forwarded-for': '192.0.2.1' } }), 401);
    assert.equal(await (await openApi(t, { guest: false })).statusOf('GET /api/overview'), 401);
  });

  it('get what their tag allows', async (t) => {
    const { broker, statusOf, get } = await openApi(t, { vhosts: ['other'] });
    for (const [tag, statuses, vhosts, connections] of [
      ['none', [403, 403, 403, 403]],
      ['management', [200, 404, 403, 403], 1, 0],
      ['monitoring', [200, 200, 403, 403], 2, 1],
      ['administrator', [200, 200, 200, 204], 2, 1],
    ]) {
      await broker.setUser(tag, 'a:b', { tags: [tag] });
      const as = `${tag}:a:b`;
      const lines = ['GET /api/overview', 'GET /api/queues/other', 'GET /api/definitions', 'PUT /api/vhosts/other'];
      assert.deepEqual(await Promise.all(lines.map((line) => statusOf(line, { as }))), statuses, tag);
      assert.equal((await get('/api/vhosts', { as })).length, vhosts);
      assert.equal((await get('/api/connections', { as })).length, connections);
    }
  });

  it('are held to their permissions, administrators too', async (t) => {
    const { broker, channel, statusOf } = await openApi(t);
    channel.sendToQueue('jobs', Buffer.from('private'));
    const requests = [
      ['POST /api/queues/%2F/jobs/get', { ackmode: 'ack_requeue_true' }, 200],
      ['GET /api/queues/%2F/jobs/unacked', undefined, 200],
      ['POST /api/queues/%2F/jobs/get', { ackmode: 'ack_requeue_false' }, 200],
      ['POST /api/exchanges/%2F/amq.default/publish', message, 200],
      ['DELETE /api/queues/%2F/jobs/contents', undefined, 204],
      ['PUT /api/queues/%2F/new', undefined, 201],
      ['DELETE /api/queues/%2F/jobs', undefined, 204],
    ];
    const only = (pattern) => ({ '/': { configure: pattern, write: pattern, read: pattern } });
    for (const [permissions, isAllowed] of [
      [{}, false],
      [only('^mine'), false],
      [only('.*'), true],
    ]) {
      await broker.setUser('ops', 'secret', { tags: ['administrator'], permissions });
      assert.equal((await broker.peek('jobs')).length, 1);
      for (const [line, body, status] of requests) {
        assert.equal(await statusOf(line, { as: 'ops:secret', body }), isAllowed ? status : 403, line);
      }
    }
  });
});

describe('pages', () => {
  for (const [who, headers] of [
    ['another origin', { origin: 'https://other.example' }],
    ['another port of this machine', { origin: 'http://127.0.0.1:1' }],
    ['a sandbox', { origin: 'null' }],
    ['a name that only starts like an allowed one', { origin: `${APP}.other.example` }],
    ['a name pointed at this machine', { host: 'other.example' }],
    ['a name pointed at this machine, with its origin', { host: 'other.example', origin: 'http://other.example' }],
    ['a name that starts like an address', { host: '127.0.0.1.other.example' }],
    ['a site that embeds a reply', { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'script' }],
  ]) {
    it(`of ${who} are refused`, async (t) => {
      const { api, url } = await openApi(t, {}, { origins: [APP] });
      const answer = await api('GET /api/overview', { headers });
      assert.deepEqual([answer.status, answer.headers['access-control-allow-origin']], [403, undefined]);
      assert.equal(await shake(url, [], headers), 403);
    });
  }

  it('of an allowed origin, or of the port itself, are served', async (t) => {
    const { api, statusOf, url, port } = await openApi(t, {}, { origins: ['https://APP.example:443/'] });
    const headers = { origin: APP };
    const preflight = await api('OPTIONS /api/overview', { as: '', headers });
    assert.deepEqual([preflight.status, preflight.headers['access-control-allow-origin']], [204, APP]);
    assert.equal((await api('GET /api/overview', { headers })).headers['access-control-allow-origin'], APP);
    assert.equal(await shake(url, [], headers), '');
    const own = { host: `localhost:${port}`, origin: `http://localhost:${port}` };
    assert.equal(await statusOf('GET /api/overview', { headers: own }), 200);
  });

  it('cannot post a form, even with no Origin', async (t) => {
    const { statusOf, broker } = await openApi(t);
    for (const type of ['text/plain', 'application/x-www-form-urlencoded', 'text/plain; application/json']) {
      const request = { body: message, headers: { 'content-type': type } };
      assert.equal(await statusOf('POST /api/exchanges/%2F/amq.default/publish', request), 415);
    }
    assert.deepEqual(await broker.peek('jobs'), []);
  });

  it('are allowed by whole origins only', async (t) => {
    for (const origins of [APP, ['*'], ['null'], ['app.example'], [`${APP}/page`]]) {
      await assert.rejects(openApi(t, {}, { origins }), /a scheme and a host/);
    }
  });
});

describe('AMQP over WebSocket', () => {
  it('carries messages, and echoes only an AMQP subprotocol', async (t) => {
    const { url, channel } = await openApi(t);
    channel.sendToQueue('jobs', Buffer.from('hello'));
    const remote = await (await connect(url)).createChannel();
    assert.equal(String((await remote.get('jobs')).content), 'hello');
    assert.equal(await shake(url, ['mqtt', 'amqp091']), 'amqp091');
  });

  it('hangs up on a client that is silent, before or after the upgrade', { timeout: 20_000 }, async (t) => {
    const broker = await Broker.open('memory:', { handshakeTimeout: 500 });
    t.after(() => broker.close());
    const { url, port } = await broker.listen({ protocol: 'http', port: 0 });
    const [answer] = await Promise.all([text(connectSocket(port, '127.0.0.1')), once(new WebSocket(url), 'close')]);
    assert.match(answer, /^HTTP\/1.1 408/);
  });
});
