import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, it } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { openApi } from './api.mjs';

const LOGIN = `Host: localhost\r\nAuthorization: Basic ${btoa('guest:guest')}\r\nContent-Type: application/json`;
const head = (line, length) => `${line} HTTP/1.1\r\n${LOGIN}\r\nContent-Length: ${length}\r\n\r\n`;

/** Sends these bytes, and resolves when the server has started on them: to its own objects, and the `client`. */
function begin(t, port, bytes) {
  const client = connect(port, '127.0.0.1').on('error', () => {});
  t.after(() => client.destroy());
  client.write(bytes);
  return new Promise((resolve) => {
    const onStart = (started) => {
      queueMicrotask(() => unsubscribe('http.server.request.start', onStart));
      resolve({ ...started, client });
    };
    subscribe('http.server.request.start', onStart);
  });
}

async function until(isSo) {
  while (!(await isSo())) await setImmediate();
}

// Node's own timers cannot be moved, so two tests check the time that is set, and then shorten it.
describe('the HTTP port', { timeout: 60_000 }, () => {
  it('turns away the 129th request but for the health check, until a client finishes or leaves', async (t) => {
    const { port, api, statusOf } = await openApi(t);
    const unfinished = () => begin(t, port, `${head('PUT /api/queues/%2F/jobs', 2)}{`);
    for (let count = 0; count < 127; count++) await unfinished();
    for (const end of [(client) => client.write('}'), (client) => client.destroy()]) {
      assert.equal(await statusOf('GET /api/whoami'), 200);
      const { client, response } = await unfinished();
      const { status, headers } = await api('GET /api/whoami');
      assert.deepEqual([status, headers['retry-after'], await statusOf('GET /health')], [503, '1', 200]);
      end(client);
      await once(response, 'close');
    }
    assert.equal(await statusOf('GET /api/whoami'), 200);
  });

  it('gives a body 60 s to arrive', async (t) => {
    const { port, statusOf } = await openApi(t);
    const { server, client } = await begin(t, port, `${head('PUT /api/queues/%2F/new', 3)}{}`);
    assert.equal(server.requestTimeout, 60_000);
    server.requestTimeout = server.headersTimeout = 1;
    assert.match(await text(client), /^HTTP\/1.1 408/);
    server.requestTimeout = server.headersTimeout = 60_000;
    assert.equal(await statusOf('GET /api/queues/%2F/new'), 404);
  });

  it('hangs up on a client that stops reading for 60 s', async (t) => {
    const { port, channel } = await openApi(t);
    channel.sendToQueue('jobs', Buffer.alloc(15 << 20, 'x'));
    const { socket, response, client } = await begin(t, port, `${head('POST /api/queues/%2F/jobs/get', 2)}{}`);
    await until(() => response.writableEnded);
    assert.equal(socket.timeout, 60_000);
    await once(socket.setTimeout(20), 'close');
    assert.ok((await text(client)).length < 15 << 20);
  });

  it('answers 503 to a publish that is blocked for 30 s, and closes its connection', async (t) => {
    const { api, get, broker } = await openApi(t);
    broker.admin.setBlocked(true);
    t.mock.timers.enable({ apis: ['setTimeout'] });
    const body = { routing_key: 'jobs', payload: 'late' };
    const answer = api('POST /api/exchanges/%2F/amq.default/publish', { body });
    await until(async () =>
      (await get('/api/connections')).some((one) => one.name.startsWith('HTTP') && one.state === 'blocked'),
    );
    t.mock.timers.tick(30_000);
    const { status, value } = await answer;
    assert.deepEqual([status, /blocking publishers/.test(value.reason)], [503, true]);
    await broker.idle();
    assert.equal((await get('/api/connections')).length, 1);
  });
});
