// The requests behind the dashboard. tests/dashboard has its pages.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { send } from '../support/observe.mjs';
import { declareMany, may, openApi } from './api.mjs';

async function open(t, options) {
  const opened = await openApi(t, { guest: true, ...options });
  const view = async (name, as) => (await opened.get(`/dashboard/api/${name}`, { as })).view;
  const logIn = async (as) => (await opened.api('POST /dashboard/api/login', { as })).value.token;
  const withToken = (token, more) => ({ headers: { authorization: `Bearer ${token}`, ...more } });
  const tryToken = (...args) => opened.statusOf('GET /dashboard/api/queues', withToken(...args));
  return { ...opened, view, logIn, withToken, tryToken };
}

describe("the dashboard's sessions", () => {
  it('follow their user, and end with a new password, a deletion or a logout', async (t) => {
    const { broker, logIn, tryToken, api, withToken } = await open(t);
    const ends = [
      () => broker.setUser('ann', 'other'),
      () => broker.deleteUser('ann'),
      (token) => api('POST /dashboard/api/logout', { ...withToken(token), body: { token } }),
    ];
    for (const end of ends) {
      await broker.setUser('ann', 'pw', { tags: ['management'] });
      const token = await logIn('ann:pw');
      assert.equal(await tryToken(token), 200);
      await end(token);
      assert.equal(await tryToken(token), 401);
    }
    const token = await logIn('ann:pw');
    await api('PUT /api/users/ann', { body: { tags: '' } });
    assert.deepEqual([await tryToken(token), await tryToken('made-up')], [403, 401]);
  });

  it("keep guest to this machine, end after 12 idle hours, and do not crowd out another user's", async (t) => {
    const { broker, logIn, tryToken } = await open(t);
    t.mock.timers.enable({ apis: ['Date'] });
    await broker.setUser('ann', 'pw', { tags: ['management'] });
    const [token, first] = [await logIn('guest:guest'), await logIn('ann:pw')];
    t.mock.timers.tick(1);
    for (let count = 0; count < 64; count++) await logIn('ann:pw');
    assert.deepEqual([await tryToken(first), await tryToken(token)], [401, 200]);
    assert.equal(await tryToken(token, { 'x-forwarded-for': '192.0.2.1' }), 401);
    t.mock.timers.tick(12 * 3_600_000 + 1);
    assert.equal(await tryToken(token), 401);
  });
});

describe("the dashboard's views", () => {
  it('show a user only their virtual hosts, and only the messages that they may read', async (t) => {
    const { broker, channel, view, get } = await open(t, { vhosts: ['other'], trace: true });
    await broker.setUser('ann', 'pw', { tags: ['management'], permissions: may('^mine$') });
    await view('drops');
    const other = await (await broker.connect({ vhost: 'other' })).createChannel();
    for (const [on, queue, text] of [
      [channel, 'mine', 'public'],
      [channel, 'theirs', 'SECRET'],
      [other, 'mine', 'SECRET'],
    ]) {
      await on.assertQueue(queue, { maxLength: 1, deadLetterExchange: text });
      for (const key of [queue, queue, 'nowhere']) {
        const body = key === queue ? text : 'SECRET';
        on.sendToQueue(key, Buffer.from(body), { messageId: body });
      }
    }
    for (const name of ['drops', 'hints', 'trace', 'contents?vhost=/&name=theirs', 'contents?vhost=other&name=mine']) {
      assert.match(JSON.stringify(await view(name)), /SECRET/, name);
      assert.doesNotMatch(JSON.stringify(await get(`/dashboard/api/${name}`, { as: 'ann:pw' })), /SECRET/, name);
    }
    for (const name of ['drops', 'hints', 'trace', 'contents?vhost=/&name=mine']) {
      assert.match(JSON.stringify(await view(name, 'ann:pw')), /public/, name);
    }
    for (const name of ['queues', 'exchanges', 'connections', 'drops', 'queues?vhost=other']) {
      assert.doesNotMatch(JSON.stringify(await view(name, 'ann:pw')), /"other"/, name);
    }
    const { summary, view: connections } = await get('/dashboard/api/connections', { as: 'ann:pw' });
    assert.deepEqual([summary.ready, summary.stats, connections.rows], [2, undefined, []]);
  });

  it('show the latest 500 traced messages that a user may read, however many others came after', async (t) => {
    const { broker, channel, view } = await open(t, { trace: true });
    await broker.setUser('ann', 'pw', { tags: ['management'], permissions: may('^jobs$') });
    send(channel, 'jobs', 'mine');
    send(channel, 'nowhere', ...Array(600).fill('theirs'));
    const [own, all] = [await view('trace', 'ann:pw'), await view('trace?page=10')];
    assert.deepEqual([own.matching, all.matching, all.rows.at(-1).routingKey], [1, 500, 'nowhere']);
  });

  it('listen for drops only while someone watches, and to a part of a flood', async (t) => {
    const { broker, channel, view } = await open(t);
    t.mock.timers.enable({ apis: ['setInterval'] });
    assert.equal(broker.listenerCount('drop'), 0);
    await view('queues');
    for (const kept of [100, 200, 200]) {
      send(channel, 'nowhere', ...Array(1000).fill('x'.repeat(5000)));
      await broker.idle();
      const { matching, rows } = await view('drops');
      assert.deepEqual([matching, rows[0].message.body.length, broker.listenerCount('drop')], [kept, 4096, 0]);
      t.mock.timers.tick(1000);
    }
    assert.deepEqual([broker.listenerCount('drop'), (await broker.stats()).dropped.unroutable], [1, 3000]);
    t.mock.timers.tick(90_000);
    assert.equal(broker.listenerCount('drop'), 0);
  });

  it('stop listening when the port closes', async (t) => {
    const { broker } = await open(t);
    broker.removeAllListeners('hint');
    const listener = await broker.listen({ protocol: 'http', port: 0 });
    const headers = { authorization: `Basic ${btoa('guest:guest')}` };
    await fetch(`http://127.0.0.1:${listener.port}/dashboard/api/drops`, { headers });
    const counts = () => ['drop', 'hint'].map((event) => broker.listenerCount(event));
    assert.deepEqual(counts(), [1, 1]);
    await listener.close();
    assert.deepEqual(counts(), [0, 0]);
  });

  it('share one count of 10,000 queues for five seconds, and take rates from the one before', async (t) => {
    const { broker, channel, view, get } = await open(t);
    await declareMany(channel, 9999);
    let now = performance.now();
    t.mock.method(performance, 'now', () => now);
    const { mock } = t.mock.method(broker, 'queues');
    await Promise.all([view('queues'), view('queues?page=2'), get('/metrics')]);
    send(channel, 'queue-05000', ...Array(60).fill('x'));
    now += 4000;
    assert.equal((await view('queues?page=999')).page, 200);
    assert.equal(mock.callCount(), 1);
    now += 2000;
    const { rows } = await view('queues?sort=inRate&sort_reverse=true');
    assert.deepEqual(
      [rows.length, rows[0].name, Math.round(rows[0].inRate), rows[1].inRate],
      [50, 'queue-05000', 10, 0],
    );
  });
});
