import assert from 'node:assert/strict';
import { once } from 'node:events';
import { describe, it } from 'node:test';
import { onEachEngine } from '../support/broker.mjs';
import { openApi } from './api.mjs';

const JOBS = '/api/queues/%2F/jobs';
const PUBLISH = 'POST /api/exchanges/%2F/amq.default/publish';
const message = (more) => ({ body: { routing_key: 'jobs', payload: 'hello', payload_encoding: 'string', ...more } });
const names = (rows) => rows.map(({ name }) => name);

onEachEngine((engine) => {
  it('publishes, counts, peeks, takes and purges', async (t) => {
    const { api, get, channel } = await openApi(t, { engine });
    const properties = { message_id: 'm1', delivery_mode: 2, headers: { tries: 3 } };
    assert.deepEqual((await api(PUBLISH, message({ properties }))).value, { routed: true });
    await api(PUBLISH, message({ payload: '/wA=', payload_encoding: 'base64' }));
    await api(PUBLISH, message());
    assert.deepEqual((await api(PUBLISH, message({ routing_key: 'nowhere' }))).value, { routed: false });

    const { value: seen } = await api(`POST ${JOBS}/get`, {
      body: { count: 2, ackmode: 'ack_requeue_true', truncate: 4 },
    });
    const first = { exchange: '', routing_key: 'jobs', redelivered: false, properties, message_count: 2 };
    assert.deepEqual(seen[0], { ...first, payload: 'hell', payload_bytes: 5, payload_encoding: 'string' });
    assert.deepEqual([seen.length, seen[1].payload, seen[1].payload_encoding], [2, '/wA=', 'base64']);

    assert.equal((await channel.get('jobs')).fields.redelivered, false);
    const [held] = await get(`${JOBS}/unacked`);
    assert.deepEqual([held.payload, held.channel, held.delivery_tag], ['hello', 1, 1]);
    assert.deepEqual((await get('/api/overview')).queue_totals, {
      messages: 3,
      messages_ready: 2,
      messages_unacknowledged: 1,
    });

    await api(`POST ${JOBS}/get`, { body: { count: 1, ackmode: 'ack_requeue_false' } });
    const purged = await api(`DELETE ${JOBS}/contents`);
    assert.deepEqual([purged.status, purged.headers['message-count']], [204, '1']);
    const queue = await get(JOBS);
    assert.deepEqual([queue.messages_ready, queue.messages_unacknowledged, queue.message_stats.ack], [0, 1, 1]);
  });
});

describe('the management API', () => {
  it('declares, lists and deletes topology, whatever its names', async (t) => {
    const { statusOf, get } = await openApi(t);
    const name = 'a/b?c%<é>';
    const queue = `/api/queues/%2F/${encodeURIComponent(name)}`;
    assert.deepEqual([await statusOf(`PUT ${queue}`), await statusOf(`PUT ${queue}`)], [201, 204]);
    assert.equal(await statusOf(`PUT ${queue}`, { body: { durable: false } }), 400);
    assert.equal(await statusOf('PUT /api/exchanges/%2F/events', { body: { type: 'topic' } }), 201);
    assert.equal(await statusOf('POST /api/bindings/%2F/e/events/q/jobs', { body: { routing_key: 'a.#' } }), 201);
    assert.deepEqual(await get('/api/queues?columns=name'), [{ name }, { name: 'jobs' }]);
    assert.deepEqual(names((await get('/api/queues/%2F?page=2&page_size=1')).items), ['jobs']);
    assert.equal((await get('/api/exchanges/%2F/events')).type, 'topic');
    assert.deepEqual(
      (await get(`${JOBS}/bindings`)).map((row) => row.routing_key),
      ['jobs', 'a.#'],
    );
    assert.equal((await get('/api/exchanges/%2F/events/bindings/source')).length, 1);
    for (const path of [queue, '/api/exchanges/%2F/events']) {
      assert.deepEqual([await statusOf(`DELETE ${path}`), await statusOf(`GET ${path}`)], [204, 404]);
    }
    assert.equal((await get('/api/bindings')).length, 1);
  });

  it('asserts, checks and deletes a virtual host, which its creator may use', async (t) => {
    const { statusOf, get, broker } = await openApi(t, { guest: true });
    await broker.setUser('ops', 'secret', { tags: ['administrator'] });
    for (const as of ['guest:guest', 'ops:secret']) {
      const statuses = [];
      for (const method of ['GET', 'PUT', 'PUT', 'GET'])
        statuses.push(await statusOf(`${method} /api/vhosts/test`, { as }));
      assert.deepEqual(statuses, [404, 201, 204, 200]);
      assert.deepEqual(await get('/api/aliveness-test/test', { as }), { status: 'ok' });
      assert.deepEqual(await get('/api/queues/test'), []);
      assert.equal(await statusOf('DELETE /api/vhosts/test', { as }), 204);
    }
    assert.equal(await statusOf('DELETE /api/vhosts/%2F'), 400);
  });

  it('lists connections and channels, and closes one', async (t) => {
    const { statusOf, get, channel, connection } = await openApi(t);
    await channel.prefetch(7);
    await get('/api/aliveness-test/%2F');
    const [row, ...others] = await get('/api/connections');
    assert.deepEqual([row.user, row.channels, others], ['guest', 1, []]);
    assert.equal((await get('/api/channels'))[0].prefetch_count, 7);
    const closed = once(connection, 'close');
    assert.equal(await statusOf(`DELETE /api/connections/${encodeURIComponent(row.name)}`), 204);
    assert.equal((await closed)[0].code, 320);
  });

  it('imports and exports definitions', async (t) => {
    const { api, get } = await openApi(t);
    const { value } = await api('POST /api/definitions', { body: { queues: [{ name: 'new', vhost: '/', extra: 1 }] } });
    assert.deepEqual([value.imported.queues, value.skipped.length], [1, 1]);
    assert.deepEqual(names((await get('/api/definitions')).queues), ['jobs', 'new']);
  });

  it('removes one binding of several by its properties_key', async (t) => {
    const { api, statusOf, get } = await openApi(t);
    const path = '/api/bindings/%2F/e/amq.topic/q/jobs';
    const bodies = [{}, { routing_key: '~' }, { routing_key: 'a.#' }, { routing_key: 'a.#', arguments: { n: 1 } }];
    const locations = [];
    for (const body of bodies) locations.push((await api(`POST ${path}`, { body })).headers.location);
    assert.deepEqual(locations.slice(0, 3), ['jobs/~', 'jobs/%257E', 'jobs/a.%2523']);
    for (const body of bodies) {
      const one = path.replace(/jobs$/, locations.shift());
      const { routing_key, arguments: args } = await get(one);
      assert.deepEqual({ routing_key, arguments: args }, { routing_key: '', arguments: {}, ...body });
      assert.deepEqual([await statusOf(`DELETE ${one}`), await statusOf(`DELETE ${one}`)], [204, 404]);
      assert.equal((await get(path)).length, locations.length);
    }
  });

  it('removes a binding whatever the types of its numbers', async (t) => {
    const { statusOf, get, channel } = await openApi(t);
    const path = '/api/bindings/%2F/e/amq.headers/q/jobs';
    const at = { '!': 'timestamp', value: 2n ** 63n + 5n };
    for (const type of ['int32', 'int64', 'double']) {
      await channel.bindQueue('jobs', 'amq.headers', '', { v: { '!': type, value: 2 }, at });
    }
    await channel.bindQueue('jobs', 'amq.headers', '', { v: 3 });
    const { properties_key } = (await get(path)).find((row) => row.arguments.v === 2);
    assert.equal(await statusOf(`DELETE ${path}/${properties_key}`), 204);
    assert.deepEqual(await get(`${path}?columns=arguments`), [{ arguments: { v: 3 } }]);
  });

  it('deletes nothing that a guard was meant to keep, however that is written', async (t) => {
    const { api, statusOf, channel } = await openApi(t);
    await api(PUBLISH, message());
    await channel.assertExchange('events', 'topic');
    await channel.bindQueue('jobs', 'events', '#');
    for (const guard of [
      'if-empty=True',
      'if-empty=1',
      'if-empty',
      'if-empty=false&if-empty=true',
      'if_empty=true',
      'ifEmpty=true',
    ]) {
      assert.equal(await statusOf(`DELETE ${JOBS}?${guard}`), 400, guard);
    }
    assert.equal(await statusOf('DELETE /api/exchanges/%2F/events?if-unused=TRUE'), 400);
    assert.equal(await statusOf(`DELETE ${JOBS}?if-empty=False`), 204);
  });

  it('names the property or the key that it cannot take', async (t) => {
    const { api, broker } = await openApi(t);
    for (const [name, value] of [
      ['delivery_mode', 7],
      ['priority', 300],
      ['timestamp', -1],
    ]) {
      const { status, value: answer } = await api(PUBLISH, message({ properties: { [name]: value } }));
      assert.deepEqual([status, answer.reason.includes(`'${name}'`)], [400, true]);
    }
    await api(PUBLISH, message({ properties: { delivery_mode: '1' } }));
    assert.equal((await broker.peek('jobs'))[0].properties.deliveryMode, 1);
    assert.match((await api(`POST ${JOBS}/get`, { body: { requeue: false } })).value.reason, /'ackmode'/);
  });

  it('lets a script give the built-in guest what it has, and no less', async (t) => {
    const { api } = await openApi(t);
    const put = (read) => api('PUT /api/permissions/%2F/guest', { body: { configure: '.*', write: '.*', read } });
    assert.equal((await put('.*')).status, 204);
    assert.match((await put('^jobs$')).value.reason, /built-in guest/);
  });

  it('sets up a user, a permission and a policy, and removes them', async (t) => {
    const { statusOf, get } = await openApi(t, { guest: true });
    const put = (path, body, as) => statusOf(`PUT /api/${path}`, { body, as });
    const rights = { configure: '', write: '', read: '.*' };
    assert.deepEqual([await put('users/ann', { tags: '' }), await put('permissions/%2F/ann', rights)], [400, 400]);
    assert.equal(await put('users/ann', { password: 'old', tags: '' }), 201);
    assert.equal(await put('users/ann', { tags: 'monitoring' }), 204);
    assert.equal(await statusOf('GET /api/nodes', { as: 'ann:old' }), 200);
    assert.equal(await put('users/ann', { password: 'new' }), 204);
    assert.deepEqual(await get('/api/whoami', { as: 'ann:new' }), { name: 'ann', tags: ['monitoring'] });
    assert.equal(await put('permissions/%2F/ann', rights), 201);
    for (const owner of ['', '/users/ann', '/vhosts/%2F']) {
      assert.deepEqual(await get(`/api${owner}/permissions`), [{ user: 'ann', vhost: '/', ...rights }]);
    }
    assert.deepEqual(await get('/api/users/bob/permissions'), []);
    assert.equal(await put('policies/%2F/cap', { pattern: '^jobs$', definition: { 'max-length': 1 } }), 201);
    assert.equal((await get(JOBS)).policy, 'cap');
    assert.equal(await statusOf('GET /api/users', { as: 'ann:new' }), 403);
    for (const path of ['policies/%2F/cap', 'permissions/%2F/ann', 'users/ann']) {
      assert.equal(await put(path, {}, 'ann:new'), 403);
      assert.deepEqual([await statusOf(`DELETE /api/${path}`), await statusOf(`GET /api/${path}`)], [204, 404]);
    }
    assert.equal((await get(JOBS)).policy, undefined);
  });

  it('sorts a list, and takes a slash after its path as Flower sends it', async (t) => {
    const { get, channel } = await openApi(t);
    for (const name of ['a', 'z']) await channel.assertQueue(name);
    for (const name of ['z', 'z', 'jobs']) channel.sendToQueue(name, Buffer.from('x'));
    assert.deepEqual(names(await get('/api/queues/?sort=message_stats.publish&sort_reverse=true')), ['z', 'jobs', 'a']);
  });

  it('says when a queue refuses a message', async (t) => {
    const { api, channel } = await openApi(t);
    await channel.assertQueue('full', { maxLength: 0, overflow: 'reject-publish' });
    assert.equal((await api(PUBLISH, message({ routing_key: 'full' }))).status, 503);
  });

  for (const [line, request, status, reason] of [
    ['GET /api/nothing', {}, 404, /no such path/],
    ['GET /api/queues/%ff', {}, 400, /%/],
    ['GET /api/queues/typo', {}, 404, /no vhost 'typo'/],
    ['POST /api/overview', {}, 405, /takes GET/],
    ['POST /api/exchanges/%2F/typo/publish', message(), 404, /no exchange 'typo'/],
    [PUBLISH, message({ properties: { messageId: 'a' } }), 400, /no property 'messageId'/],
    [PUBLISH, message({ properties: { priority: 256 } }), 400, /'priority' must be from 0 to 255/],
    [PUBLISH, message({ properties: { user_id: 'other' } }), 400, /user_id/],
    [PUBLISH, message({ payload: '!', payload_encoding: 'base64' }), 400, /not base64/],
    [`POST ${JOBS}/get`, { body: { count: -1 } }, 400, /'count'/],
    [`POST ${JOBS}/get`, { body: '{' }, 400, /JSON object/],
    [`POST ${JOBS}/get`, { body: ' '.repeat(200_000) }, 413, /at most/],
    [`POST ${JOBS}/get`, { body: ' '.repeat(200_000), headers: { 'transfer-encoding': 'chunked' } }, 413, /at most/],
    ['POST /api/definitions', { body: '{"password": hunter2}' }, 400, /not JSON, at line 1$/],
  ]) {
    it(`answers ${line} with ${status} ${reason}`, async (t) => {
      const answer = await (await openApi(t)).api(line, request);
      assert.match(answer.value.reason, reason);
      assert.equal(answer.status, status);
    });
  }
});
