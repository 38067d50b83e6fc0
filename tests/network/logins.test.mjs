import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import crypto from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { inspect } from 'node:util';
import amqplib from 'amqplib';
import * as leveret from 'leveret';
import { onEachEngine } from '../support/broker.mjs';
import { next, send, takeAll } from '../support/observe.mjs';
import { needs } from '../support/outside.mjs';
import { runProgram } from '../support/program.mjs';
import { method, PROTOCOL_HEADER, RawClient } from '../support/raw-client.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { certificate, serve, until, visit, withLogin } from './setup.mjs';

const realScrypt = crypto.scrypt;
const REFUSED = /Handshake terminated by server: 403 \(ACCESS-REFUSED\)/;
const EVERYTHING = { configure: '.*', write: '.*', read: '.*' };
const lastLogin = (broker) => {
  const { user, auth_mechanism } = broker.admin.list('connections').findLast(({ user }) => user !== 'guest');
  return [user, auth_mechanism];
};

onEachEngine((engine) => {
  for (const mechanism of ['plain', 'amqplain']) {
    it(`takes only the right password by ${mechanism}, and repeats none`, async (t) => {
      const { broker, url } = await serve(t, { engine });
      await broker.setUser('app', 'sésame');
      const logIn = (...login) => visit(t, url, { credentials: amqplib.credentials[mechanism](...login) });
      await logIn('app', 'sésame');
      assert.deepEqual(lastLogin(broker), ['app', mechanism.toUpperCase()]);
      const texts = new Set();
      for (const login of [
        ['app', 'sésame2'],
        ['app', ''],
        ['nobody', 'sésame'],
        ['guest', 'sésame'],
        ['guest', ''],
      ]) {
        await assert.rejects(logIn(...login), ({ message }) => !!texts.add(message));
      }
      assert.equal(texts.size, 1);
      assert.match([...texts][0], REFUSED);
      assert.doesNotMatch(inspect([texts, broker.admin.list('settings'), broker.admin.list('connections')]), /sésame/);
    });
  }

  it('keeps users, their virtual hosts and their permissions on file, but no password', async (t) => {
    const folder = scratchFolder(t);
    const first = await serve(t, { engine, location: `file:${folder}` });
    await first.broker.setUser('app', 'old-secret', { permissions: { shop: { ...EVERYTHING, configure: '^own$' } } });
    await first.broker.setUser('app', 'new-secret');
    await first.broker.setUser('gone', 'old-secret');
    await first.broker.deleteUser('gone');
    await first.broker.close();
    for (const name of readdirSync(folder)) assert.ok(!readFileSync(join(folder, name)).includes('-secret'), name);

    const { broker, url } = await serve(t, { engine, location: `file:${folder}` });
    const { channel } = await visit(t, `${withLogin(url, 'app:new-secret')}/shop`);
    await channel.assertQueue('own');
    await assert.rejects(channel.assertQueue('other'), { code: 403 });
    for (const login of ['app:old-secret', 'gone:old-secret'])
      await assert.rejects(visit(t, withLogin(url, login)), REFUSED);
    await broker.close();
  });
});

describe('a login', () => {
  for (const [mechanism, response] of [
    ['EXTERNAL', 'guest'],
    ['ANONYMOUS', ''],
    ['PLAIN', 'guest'],
    ['AMQPLAIN', '\x05LOGINS\0\0\0\x05guest'],
  ]) {
    it(`by ${mechanism} without a password is refused`, async (t) => {
      const client = await RawClient.dial(t, (await serve(t)).port);
      assert.equal((await client.logIn(mechanism, response)).replyCode, 403);
    });
  }

  it('costs no hash for a client that has left the line', async (t) => {
    const { broker, port } = await serve(t, { guest: true });
    await broker.setUser('ops', 'right');
    const held = [];
    const scrypt = t.mock.method(crypto, 'scrypt', (...args) => held.push(args));
    const clients = [];
    for (let index = 0; index < 20; index++) {
      clients.push(await RawClient.dial(t, port));
      clients[index].logIn('PLAIN', `\0ops\0wrong ${index}`).catch(() => {});
    }
    await until(() => held.length === 1);
    for (const client of clients) client.socket.destroy();
    await visit(t, `amqp://127.0.0.1:${port}`);
    scrypt.mock.mockImplementation(realScrypt);
    realScrypt(...held[0]);
    await visit(t, `amqp://ops:right@127.0.0.1:${port}`);
    assert.equal(scrypt.mock.callCount(), 2);
  });

  it('cannot be skipped', async (t) => {
    const client = await RawClient.dial(t, (await serve(t)).port);
    client.send(PROTOCOL_HEADER);
    client.tune();
    client.send(method(1, 'ChannelOpen'));
    await client.expect('ConnectionStart');
    assert.equal((await client.expect('ConnectionClose')).replyCode, 503);
    await client.expect('end');
  });

  it('as guest can be turned off, or given another password', async (t) => {
    await assert.rejects(visit(t, (await serve(t, { guest: false })).url), REFUSED);
    const { broker, url } = await serve(t);
    await broker.setUser('guest', 'other');
    await assert.rejects(visit(t, url), REFUSED);
    await visit(t, withLogin(url, 'guest:other'));
    await broker.deleteUser('guest');
    await assert.rejects(visit(t, url), REFUSED);
  });
});

describe('a user', () => {
  it('reaches only their own virtual hosts, which share nothing', async (t) => {
    const { broker, url, jobs } = await serve(t, { guest: true });
    await broker.setUser('app', 'secret', { permissions: { shop: EVERYTHING } });
    const own = withLogin(url, 'app:secret');
    const { channel } = await visit(t, `${own}/shop`);
    await channel.assertQueue('jobs');
    send(channel, 'jobs', 'order');
    await channel.waitForConfirms();
    assert.equal((await jobs()).ready, 0);
    assert.deepEqual(await takeAll(channel, 'jobs'), ['order']);
    for (const [target, text] of [
      [own, /530.*vhost '\/' refused for user 'app'/],
      [`${url}/shop`, /530.*refused for user 'guest'/],
      [`${own}/none`, /530.*vhost none not found/],
    ]) {
      await assert.rejects(leveret.connect(target), ({ cause }) => assert.match(cause.message, text) ?? true);
    }
  });

  it('loses a permission at once, and their connections when deleted', async (t) => {
    const { broker, url, jobs } = await serve(t);
    await broker.setUser('app', 'secret');
    const { connection, channel } = await visit(t, withLogin(url, 'app:secret'));
    send(channel, 'jobs', 'allowed');
    await channel.waitForConfirms();
    broker.admin.set({ kind: 'permission', user: 'app', vhost: '/', ...EVERYTHING, write: '' });
    send(channel, 'jobs', 'refused');
    assert.equal((await next(channel, 'error'))[0].code, 403);
    assert.equal((await jobs()).ready, 1);
    const [[error], existed] = await Promise.all([next(connection, 'close'), broker.deleteUser('app')]);
    assert.match(error.message, /320 .*user 'app' is deleted/);
    assert.deepEqual([existed, await broker.deleteUser('app')], [true, false]);
  });

  it('is left as they were by a change that is refused', async (t) => {
    const { broker, url } = await serve(t);
    await broker.setUser('app', 'secret');
    const change = (permissions) => broker.setUser('app', 'other', { permissions });
    await assert.rejects(change({ '/': { ...EVERYTHING, read: '(' } }), /the pattern '\(' cannot be used/);
    await assert.rejects(change({ '': EVERYTHING }), /virtual host's name/);
    await assert.rejects(broker.setUser('app', 'other', { permission: {} }), /Unknown option 'permission'/);
    await visit(t, withLogin(url, 'app:secret'));
  });
});

const NAMESPACE = [
  'unshare',
  '-rn',
  'sh',
  '-c',
  'ip link set lo up && ip addr add 192.0.2.1 dev lo && exec "$@"',
  'sh',
];
const hasNamespace = spawnSync(NAMESPACE[0], [...NAMESPACE.slice(1), 'true']).status === 0;

describe('beyond loopback', { skip: !hasNamespace && 'a network namespace cannot be made' }, () => {
  it('listening needs a user, and guest is refused', async () => {
    async function main() {
      const { Broker, connect } = await import('leveret');
      const broker = await Broker.open('memory:', { guest: true });
      const report = (promise) =>
        promise.then(
          () => console.log('ok'),
          (error) => console.log(error.message),
        );
      for (const host of ['192.0.2.1', '0.0.0.0']) await report(broker.listen({ host, port: 0 }));
      await broker.setUser('app', 'secret');
      await report(connect(`amqp://app:secret@192.0.2.1:${(await broker.listen({ port: 0 })).port}`));
      for (const protocol of ['amqp', 'http']) {
        const { url } = await broker.listen({ host: '0.0.0.0', port: 0, protocol });
        for (const who of ['192.0.2.1', 'app:secret@192.0.2.1', '127.0.0.1'])
          await report(connect(url.replace('127.0.0.1', who)));
      }
      await broker.close();
    }
    const { lines, stderr } = await runProgram(main, undefined, NAMESPACE);
    const logins = [REFUSED, /^ok$/, /^ok$/];
    const expected = [
      /192.0.2.1 needs a user of your own.*setUser/,
      /0.0.0.0 needs a user/,
      /ECONNREFUSED/,
      ...logins,
      ...logins,
    ];
    for (const [at, pattern] of expected.entries()) assert.match(lines[at] ?? stderr, pattern);
  });
});

describe('TLS', needs('openssl'), () => {
  const ROUTES = {
    'amqplib, amqps': [amqplib, 'amqp'],
    'Leveret, amqps': [leveret, 'amqp'],
    'Leveret, wss': [leveret, 'http'],
  };
  for (const [route, [library, protocol]] of Object.entries(ROUTES)) {
    const external = { credentials: library.credentials.external() };

    it(`carries messages for a client that trusts the certificate (${route})`, async (t) => {
      const tls = certificate(t, 'broker');
      const { url } = await serve(t, {}, { tls, protocol });
      assert.match(url, /^(amqps|wss):/);
      await assert.rejects(library.connect(url), { code: 'DEPTH_ZERO_SELF_SIGNED_CERT' });
      await assert.rejects(library.connect(url, { ca: tls.cert, servername: 'other.example' }), {
        code: 'ERR_TLS_CERT_ALTNAME_INVALID',
      });
      await assert.rejects(library.connect(url.replace('s:', ':')));
      await assert.rejects(library.connect(url, { ca: tls.cert, ...external }), /EXTERNAL is not provided/);
      const { channel } = await visit(t, url, { ca: [tls.cert] }, library);
      send(channel, 'jobs', 'private');
      assert.deepEqual(await takeAll(channel, 'jobs'), ['private']);
    });

    it(`logs a client in as the name in a trusted certificate (${route})`, async (t) => {
      const [own, app, stranger, untrusted] = ['broker', 'app', 'stranger', 'app'].map((name) => certificate(t, name));
      const tls = { ...own, ca: [app.cert, stranger.cert], requestCert: true };
      const { broker, url } = await serve(t, {}, { tls, protocol });
      const lenient = await broker.listen({ port: 0, protocol, tls: { ...tls, rejectUnauthorized: false } });
      await broker.setUser('app', 'secret');
      const logIn = (target, options) => visit(t, target, { ca: own.cert, ...options }, library);
      await logIn(url, { ...app, ...external });
      assert.deepEqual(lastLogin(broker), ['app', 'EXTERNAL']);
      await assert.rejects(logIn(url, { ...stranger, ...external }), REFUSED);
      await assert.rejects(logIn(withLogin(url, 'app:wrong'), app), REFUSED);
      for (const options of [{}, untrusted]) await assert.rejects(logIn(url, options));
      await assert.rejects(logIn(lenient.url, { ...untrusted, ...external }), /EXTERNAL is not provided/);
      await logIn(withLogin(lenient.url, 'app:secret'));
    });
  }

  it('does not let public authorities vouch for users unasked', async (t) => {
    const { broker } = await serve(t);
    await assert.rejects(
      broker.listen({ port: 0, tls: { ...certificate(t, 'broker'), requestCert: true } }),
      /needs 'ca'/,
    );
  });

  for (const protocol of ['amqp', 'http']) {
    it(`cuts off a client that never starts it (${protocol})`, async (t) => {
      const { port } = await serve(t, { handshakeTimeout: 100 }, { tls: certificate(t, 'broker'), protocol });
      await (await RawClient.dial(t, port)).expect('end');
    });
  }
});
