import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { describe, it } from 'node:test';
import { Broker, connect } from 'leveret';
import { openApi } from '../http/api.mjs';
import { needs } from '../support/outside.mjs';
import { root } from '../support/program.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { fill } from './stores.mjs';

const EXPORT = join(root, 'tests/definitions/rabbitmq-4.2.5.json');
const FREE_PORTS = ['--port', '0', '--http-port', '0'];

function start(args, { password, under = [] } = {}) {
  const [command, ...rest] = [...under, process.execPath, join(root, 'dist/cli.js'), ...args];
  const env = { ...process.env, LEVERET_PASSWORD: password };
  return spawn(command, rest, { env, timeout: 60_000, killSignal: 'SIGKILL' });
}

async function leveret(args, { input, ...options } = {}) {
  const child = start(args, options);
  child.stdin.end(input);
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  return { status, stdout, stderr };
}

async function serve(t, args, options) {
  const child = start(['serve', '--json', ...FREE_PORTS, ...args], options);
  t.after(() => child.kill('SIGKILL'));
  const [stderr, status] = [text(child.stderr), once(child, 'exit').then(([code]) => code)];
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const nextLine = async () => JSON.parse((await lines.next()).value);
  const ready = await nextLine();
  assert.equal(ready.error, undefined);
  return { ...ready, child, status, stderr, nextLine };
}

describe('leveret serve', () => {
  for (const signal of ['SIGTERM', 'SIGINT']) {
    it(`tells its clients and closes the store on ${signal}`, async (t) => {
      const data = join(scratchFolder(t), 'data');
      const { amqp, child, status } = await serve(t, ['--data', data]);
      const connection = await connect(amqp);
      const channel = await connection.createConfirmChannel();
      await channel.assertQueue('jobs');
      channel.sendToQueue('jobs', Buffer.from('kept'), { persistent: true });
      await channel.waitForConfirms();
      child.kill(signal);
      assert.equal((await once(connection, 'close'))[0].code, 320);
      assert.equal(await status, 0);
      const { wasClean, messages } = await Broker.check(`file:${data}`);
      assert.deepEqual([wasClean, messages], [true, 1]);
    });
  }

  it('exits with 3 and the cause when the storage fails', needs('prlimit'), async (t) => {
    const under = ['prlimit', '--fsize=4000000'];
    const { amqp, status, nextLine } = await serve(t, ['--data', join(scratchFolder(t), 'data')], { under });
    const channel = await (await connect(amqp)).on('error', () => {}).createChannel();
    await channel.assertQueue('jobs');
    channel.sendToQueue('jobs', Buffer.alloc(5_000_000), { persistent: true });
    assert.match((await nextLine()).error.message, /EFBIG/);
    assert.equal(await status, 3);
  });

  it('logs hints with no control character, and traces on request', async (t) => {
    const { amqp, http, child, stderr } = await serve(t, ['--data', 'memory:', '--trace']);
    const connection = await connect(amqp, { clientProperties: { connection_name: 'red\x1b[31m' } });
    const channel = await connection.createChannel();
    channel.ack({ fields: { deliveryTag: 7 } });
    await once(channel, 'error');
    const headers = { authorization: `Basic ${btoa('guest:guest')}` };
    assert.deepEqual((await (await fetch(`${http}/dashboard/api/trace`, { headers })).json()).view.rows, []);
    child.kill();
    assert.match(await stderr, /^Hint: Channel 1 never made delivery 7\..*connection 'red\\u001b\[31m'\)$/m);
  });

  it('names a port that is in use', async (t) => {
    const { port } = await openApi(t);
    const { status, stderr } = await leveret(['serve', '--data', 'memory:', '--port', '0', '--http-port', `${port}`]);
    assert.equal(status, 3);
    assert.match(stderr, new RegExp(`Port ${port} on 127.0.0.1 is in use.*--http-port`));
  });

  it('takes a password from a file or the environment, and shows it nowhere', async (t) => {
    const file = join(scratchFolder(t), 'password');
    writeFileSync(file, 'hunter2 é\r\n');
    const { http } = await serve(t, ['--data', 'memory:', '--user', 'ann', '--password-file', file, '--no-guest']);
    const queues = ['queues', '--url', http];
    assert.equal((await leveret([...queues, '--user', 'ann'], { password: 'hunter2 é' })).status, 0);
    for (const login of [[], ['--user', 'ann']]) {
      const { status, stderr } = await leveret([...queues, ...login], { password: 'hunter3' });
      assert.equal(status, 3);
      assert.match(stderr, /Login failed/);
      assert.doesNotMatch(stderr, /hunter/);
    }
  });

  it('refuses guest once it has a user, and both sides say why, unless it has --guest', async (t) => {
    const withUser = (...more) => serve(t, ['--data', 'memory:', '--user', 'ann', ...more], { password: 'secret' });
    const { http, child, stderr } = await withUser();
    const refused = await leveret(['queues', '--url', http]);
    assert.equal(refused.status, 3);
    assert.match(refused.stderr, /Login failed.*built-in guest.*Give --user/);
    child.kill();
    assert.match(await stderr, /LEVERET_GUEST_REFUSED.*--guest/);
    assert.equal((await leveret(['queues', '--url', (await withUser('--guest')).http])).status, 0);
    const both = await leveret(['serve', '--data', 'memory:', ...FREE_PORTS, '--guest', '--no-guest']);
    assert.deepEqual([both.status, /--guest cannot go with --no-guest/.test(both.stderr)], [2, true]);
  });

  it('logs a lost dead letter once', async (t) => {
    const { amqp, child, stderr } = await serve(t, ['--data', 'memory:']);
    const channel = await (await connect(amqp)).on('error', () => {}).createConfirmChannel();
    await channel.assertQueue('jobs', { maxLength: 0, deadLetterExchange: 'typo' });
    channel.sendToQueue('jobs', Buffer.from('lost'));
    await channel.waitForConfirms();
    child.kill();
    assert.equal((await stderr).match(/could not pass on/g).length, 1);
  });

  it('imports definitions, shows what it skips, and drops a guest that they do not list', async (t) => {
    const file = join(scratchFolder(t), 'definitions.json');
    writeFileSync(file, readFileSync(EXPORT, 'utf8').replaceAll('"guest"', '"visitor"'));
    const { amqp, child, stderr } = await serve(t, ['--data', 'memory:', '--definitions', file]);
    await assert.rejects(connect(amqp), /403/);
    await (await connect(amqp.replace('//', '//ops:ops-secret@'))).close();
    child.kill();
    assert.match(await stderr, /Skipped queue 'log' in vhost '\/': streams are not supported/);
  });

  it('serves TLS on both ports, to clients with a certificate', needs('openssl'), async (t) => {
    const [cert, key] = ['cert', 'key'].map((name) => join(scratchFolder(t), name));
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ann';
    const files = ['-addext', 'subjectAltName=IP:127.0.0.1', '-out', cert, '-keyout', key];
    execFileSync('openssl', [...request.split(' '), ...files], { stdio: 'ignore' });
    const tls = ['--tls-ca', cert, '--tls-cert', cert, '--tls-key', key];
    const { amqp, ws, http } = await serve(t, ['--data', 'memory:', ...tls]);
    const options = { ca: readFileSync(cert), cert: readFileSync(cert), key: readFileSync(key) };
    for (const url of [amqp, ws]) {
      await (await connect(url, options)).close();
      await assert.rejects(connect(url, { ca: options.ca }));
    }
    assert.equal((await leveret(['queues', '--url', http, ...tls])).stdout, 'There are no queues.\n');

    const [other, wide] = [`${key}.other`, `${key}.utf16`];
    execFileSync('openssl', ['genrsa', '-out', other], { stdio: 'ignore' });
    writeFileSync(wide, '\ufeffsecret\r\n', 'utf16le');
    for (const [flags, expected] of [
      [['--tls-cert', cert, '--tls-key', other], /not that of the certificate/],
      [['--tls-cert', cert, '--tls-key', key, '--tls-ca', key], /--tls-ca holds no PEM certificate/],
      [['--user', 'ann', '--password-file', wide], /saved as UTF-8/],
    ]) {
      assert.match((await leveret(['serve', '--data', 'memory:', ...FREE_PORTS, ...flags])).stderr, expected);
    }
  });
});

describe('the commands for queues', () => {
  const targets = {
    async 'a running broker'(t) {
      const { port, channel } = await openApi(t);
      await channel.deleteQueue('jobs');
      await channel.assertQueue('orders');
      for (const which of ['first', 'second', 'third']) channel.sendToQueue('orders', Buffer.from(`${which} order`));
      return ['--url', `http://127.0.0.1:${port}`];
    },
    async 'a store'(t) {
      const data = join(scratchFolder(t), 'data');
      await fill(data);
      return ['--data', data];
    },
  };
  for (const [name, open] of Object.entries(targets)) {
    it(`work on ${name}`, async (t) => {
      const target = await open(t);
      const run = (args, options) => leveret([...target, ...args], options);
      assert.equal(
        (await run(['queues'])).stdout,
        'VHOST  QUEUE   READY  UNACKED  CONSUMERS\n/      orders      3        0          0\n',
      );
      assert.match(
        (await run(['peek', 'orders', '-n', '1'])).stdout,
        /^1\. 11 bytes.*\n.*\n {3}first order\nAnd 2 more/,
      );
      assert.equal((await run(['purge', 'orders'])).stdout, "Purged 3 messages from 'orders'.\n");

      assert.equal((await run(['publish', 'orders', '-', '-H', 'a=b=c'], { input: '\x1b[2J' })).status, 0);
      assert.match((await run(['peek', 'orders'])).stdout, /"a":"b=c".*\n {3}\\u001b\[2J\n$/);
      const lost = await run(['publish', 'typo', 'body', '--json']);
      assert.deepEqual([lost.status, JSON.parse(lost.stdout)], [1, { routed: false }]);
      assert.deepEqual(await run(['purge', 'typo']), {
        status: 3,
        stdout: '',
        stderr: "leveret: There is no queue 'typo' in vhost '/'\n",
      });

      assert.match((await run(['definitions', 'import', EXPORT])).stdout, /Skipped queue 'log'.*Imported: vhosts 2/s);
      const file = join(scratchFolder(t), 'out.json');
      await run(['definitions', 'export', file]);
      assert.equal(JSON.parse(readFileSync(file, 'utf8')).queues.length, 4);
      assert.equal(statSync(file).mode & 0o077, 0);
    });
  }

  it('say who holds a message', async (t) => {
    const { port, channel, clock } = await openApi(t);
    await channel.consume('jobs', () => {}, { consumerTag: 'slow' });
    channel.sendToQueue('jobs', Buffer.from('held'));
    await clock.advance(90_000);
    const { stdout } = await leveret(['unacked', 'jobs', '--url', `http://127.0.0.1:${port}`]);
    assert.match(stdout, /held\n {3}Held for 90 s by consumer 'slow' on channel 1/);
  });

  it('say when there is no broker or no store, and create none', async (t) => {
    const { broker, port } = await openApi(t);
    await broker.close();
    assert.match((await leveret(['queues', '--url', `http://127.0.0.1:${port}`])).stderr, /No broker answers.*--data/);
    const data = join(scratchFolder(t), 'typo');
    const { status, stderr } = await leveret(['queues', '--data', data]);
    assert.deepEqual([status, existsSync(data)], [3, false]);
    assert.match(stderr, /There is no journal/);
  });
});
