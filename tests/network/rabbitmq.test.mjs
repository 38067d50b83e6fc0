import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import * as leveret from 'leveret';
import { hasRabbitMq, needs } from '../support/outside.mjs';
import { startRabbitMq } from '../support/rabbitmq.mjs';
import { method, RawClient } from '../support/raw-client.mjs';
import { assertCasesPass } from './recorded-cases.mjs';
import { serve, until, visit, withLogin } from './setup.mjs';

const PORT = 5862;
const rights = (configure, write, read) => ({ configure, write, read });
const USERS = {
  guest: rights('.*', '.*', '.*'),
  nothing: rights('', '', ''),
  configurer: rights('.*', '', ''),
  writer: rights('', '.*', ''),
  reader: rights('', '', '.*'),
  'no-writer': rights('.*', '^$', '.*'),
  'no-reader': rights('.*', '.*', '^$'),
  partial: rights('own|^amq\\.gen', 'own|^amq\\.default$', 'own|^amq\\.gen'),
};

/** Everyone's password is their name. */
function user(name) {
  const salt = Buffer.from('salt');
  const hash = Buffer.concat([salt, createHash('sha256').update(salt).update(name).digest()]);
  return {
    name,
    password_hash: hash.toString('base64'),
    hashing_algorithm: 'rabbit_password_hashing_sha256',
    tags: [],
  };
}
const users = Object.keys(USERS).map(user);
const permissions = Object.entries(USERS).map(([user, rights]) => ({ user, vhost: '/', ...rights }));

const BODY = Buffer.from('body');
const ACTIONS = [
  ['assertQueue', 'own-q'],
  ['assertQueue', 'their-q'],
  ['assertQueue', '', { exclusive: true }],
  ['assertQueue', 'own-dlx', { deadLetterExchange: 'their-x' }],
  ['assertQueue', 'own-default-dlx', { deadLetterExchange: '' }],
  ['assertQueue', 'own-old-dlx', { deadLetterExchange: 'their-x' }],
  ['assertQueue', 'amq.reserved'],
  ['assertQueue', 'amq.rabbitmq.reply-to'],
  ['checkQueue', 'their-q'],
  ['checkQueue', 'missing'],
  ['assertExchange', 'own-x', 'direct'],
  ['assertExchange', 'their-x', 'direct'],
  ['assertExchange', 'own-ae', 'direct', { alternateExchange: 'their-x' }],
  ['assertExchange', 'own-old-ae', 'direct', { alternateExchange: 'their-x' }],
  ['assertExchange', 'amq.direct', 'direct'],
  ['assertExchange', '', 'direct'],
  ['checkExchange', 'their-x'],
  ...['bindQueue', 'unbindQueue'].flatMap((op) => [
    [op, 'own-q', 'own-x', 'k'],
    [op, 'own-q', 'their-x', 'k'],
    [op, 'their-q', 'own-x', 'k'],
    [op, 'own-q', '', 'k'],
  ]),
  ...['bindExchange', 'unbindExchange'].flatMap((op) => [
    [op, 'own-x', 'their-x', 'k'],
    [op, 'their-x', 'own-x', 'k'],
    [op, 'own-x', '', 'k'],
  ]),
  ...['', 'own-x', 'their-x', 'missing'].map((exchange) => ['publish', exchange, 'nowhere', BODY]),
  ['publish', '', 'nowhere', BODY, { userId: 'partial' }],
  ...['get', 'purgeQueue'].flatMap((op) => ['own-q', 'their-q', 'missing'].map((queue) => [op, queue])),
  ...['own-q', 'their-q', 'amq.rabbitmq.reply-to'].map((queue) => ['consume', queue, () => {}, { noAck: true }]),
  ...['deleteQueue', 'deleteExchange'].flatMap((op) => ['own-missing', 'missing'].map((name) => [op, name])),
  ['deleteExchange', ''],
];

/** What each action gets, as a line of text. */
async function attempt(t, url, name) {
  const { channel: owner } = await visit(t, url);
  for (const whose of ['own', 'their']) {
    await owner.assertQueue(`${whose}-q`);
    await owner.assertExchange(`${whose}-x`, 'direct');
  }
  for (const queue of ['own-dlx', 'own-default-dlx']) await owner.deleteQueue(queue);
  await owner.deleteExchange('own-ae');
  await owner.assertQueue('own-old-dlx', { deadLetterExchange: 'their-x' });
  await owner.assertExchange('own-old-ae', 'direct', { alternateExchange: 'their-x' });
  const { connection } = await visit(t, withLogin(url, `${name}:${name}`));
  const lines = [];
  for (const [op, ...args] of ACTIONS) {
    const channel = await connection.createConfirmChannel();
    let outcome = 'ok';
    channel.on('error', ({ message, classId, methodId }) => {
      outcome = `${classId}/${methodId} ${message.replace(/amq\.gen-[\w-]+/, 'amq.gen-…')}`;
    });
    await Promise.all([channel[op](...args), channel.waitForConfirms()]).catch(() => {});
    lines.push(`${op} ${JSON.stringify(args.filter((arg) => arg !== BODY))}: ${outcome}`);
  }
  return lines;
}

describe('beside RabbitMQ', needs('RabbitMQ', hasRabbitMq()), () => {
  const url = `amqp://127.0.0.1:${PORT}`;
  let folder;
  let node;
  before(async () => {
    folder = mkdtempSync(join(tmpdir(), 'leveret-'));
    const path = join(folder, 'definitions.json');
    writeFileSync(path, JSON.stringify({ vhosts: [{ name: '/' }, { name: 'closed' }], users, permissions }));
    node = await startRabbitMq(PORT);
    // Not at boot, where definitions keep RabbitMQ from making the log exchange that a case looks for.
    await node.ctl('import_definitions', path);
    for (const { name } of users) {
      const logIn = () => leveret.connect(withLogin(url, `${name}:${name}`)).catch(() => {});
      await (await until(logIn)).close();
    }
  });
  after(async () => {
    await node?.stop();
    rmSync(folder, { recursive: true });
  });

  async function twin(t) {
    const served = await serve(t, { vhosts: ['closed'] });
    for (const setting of users) served.broker.admin.set({ kind: 'user', ...setting });
    for (const setting of permissions) served.broker.admin.set({ kind: 'permission', ...setting });
    return served.url;
  }

  it("every recorded case passes through Leveret's client", (t) =>
    assertCasesPass(t, ['--module', 'tests/network/leveret-client.mjs'], ['env', `BROKER_URL=${url}`]));

  for (const name of Object.keys(USERS)) {
    it(`the user '${name}' gets the same answers`, async (t) => {
      assert.deepEqual(await attempt(t, await twin(t), name), await attempt(t, url, name));
    });
  }

  it('only Leveret lets channel.flow be turned off', async (t) => {
    const client = await RawClient.open(t, PORT, { frameMax: 131072, channelMax: 1 });
    client.send(method(1, 'ChannelFlow', { active: false }));
    assert.equal((await client.expect('ConnectionClose')).replyCode, 540);
  });

  it('a refused connection gets the same text', async (t) => {
    const refusals = (base) =>
      Promise.all(
        [withLogin(base, 'reader:wrong'), withLogin(base, 'nobody:wrong'), `${base}/closed`, `${base}/missing`].map(
          (target) => leveret.connect(target).then(assert.fail, (error) => (error.cause ?? error).message),
        ),
      );
    assert.deepEqual(await refusals(await twin(t)), await refusals(url));
  });
});
