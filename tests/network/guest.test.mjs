import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { Broker, connect } from 'leveret';
import { TestBroker } from 'leveret/testing';
import { openApi } from '../http/api.mjs';
import { next, processWarnings } from '../support/observe.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { relay, serve, visit, withLogin } from './setup.mjs';

const REFUSED = /403 \(ACCESS-REFUSED\)/;

describe('the built-in guest', { timeout: 20_000 }, () => {
  it('ends with the first user, behind a proxy too, and only the owner is told why', async (t) => {
    const warnings = processWarnings(t);
    const { broker, port, local } = await serve(t);
    const { url } = await relay(t, port);
    const closed = next((await visit(t, url)).connection, 'close');
    await broker.setUser('ann', 'secret');
    const refusalOf = (login) => visit(t, withLogin(url, login)).then(assert.fail, ({ message }) => message);
    const refusal = await refusalOf('guest:guest');
    assert.match(refusal, REFUSED);
    for (const login of ['guest:guest', 'ann:wrong', 'nobody:wrong']) assert.equal(await refusalOf(login), refusal);
    assert.match((await closed)[0].message, /320.*built-in guest/);
    assert.deepEqual(
      warnings.map(({ code }) => code),
      ['LEVERET_GUEST_REFUSED'],
    );
    await visit(t, withLogin(url, 'ann:secret'));
    await local.checkQueue('jobs');
    await broker.connect();
  });

  it('ends on the HTTP port, with its tokens, when a user is imported', async (t) => {
    processWarnings(t);
    const { api, statusOf } = await openApi(t);
    const { token } = (await api('POST /dashboard/api/login', { body: {} })).value;
    const withToken = () => statusOf('GET /api/whoami', { headers: { authorization: `Bearer ${token}` } });
    assert.equal(await withToken(), 200);
    assert.equal(await statusOf('POST /api/definitions', { body: { users: [{ name: 'ann', password: 'pw' }] } }), 200);
    assert.deepEqual([await statusOf('GET /api/whoami'), await withToken()], [401, 401]);
  });

  it('stays ended after a restart, and while the only user is replaced', async (t) => {
    processWarnings(t);
    const location = `file:${scratchFolder(t)}`;
    const first = await Broker.open(location);
    await first.setUser('ann', 'secret');
    await first.close();
    const { broker, url } = await serve(t, { location });
    await broker.deleteUser('ann');
    await assert.rejects(visit(t, url), REFUSED);
    await broker.close();
  });

  it('stays with guest: true', async (t) => {
    const { broker, url } = await serve(t, { guest: true });
    const { channel } = await visit(t, url);
    await broker.setUser('ann', 'secret');
    await channel.checkQueue('jobs');
    await visit(t, url);
  });

  it("gives way to a guest of the owner's", async (t) => {
    const { broker, url } = await serve(t);
    await broker.setUser('guest', 'guest');
    const { channel } = await visit(t, url);
    await broker.setUser('ann', 'secret');
    await channel.checkQueue('jobs');
    await visit(t, url);
  });

  it("ends on a test broker's port, and not on its routes", async (t) => {
    processWarnings(t);
    const broker = await TestBroker.open({ url: 'amqp://rabbit.invalid' });
    t.after(() => broker.close());
    await broker.current.setUser('ann', 'secret');
    await assert.rejects(visit(t, (await broker.listen()).url), REFUSED);
    await connect('amqp://rabbit.invalid');
  });
});
