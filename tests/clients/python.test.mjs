import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { describe, it } from 'node:test';
import { needs } from '../support/outside.mjs';
import { hasPythonClients, PYTHON } from './python.mjs';
import { depthOf, HERE, reportOf, serve } from './serve.mjs';

const EMPTY = { ready: 0, unacked: 0 };

describe('Python clients', needs('The venv that `node tests/clients/python.mjs` makes', hasPythonClients()), () => {
  it('pika exchanges messages with a client in the process', async (t) => {
    const { broker, url } = await serve(t);
    const channel = await (await broker.connect()).createConfirmChannel();
    await channel.assertQueue('from-node');
    channel.sendToQueue('from-node', Buffer.from('héllo'), { headers: { tries: 3, tags: ['a'] } });
    await channel.waitForConfirms();

    assert.deepEqual(await reportOf(PYTHON, ['with_pika.py', url]), {
      returned: 'NO_ROUTE',
      fromNode: ['héllo', { tries: 3, tags: ['a'] }],
      isIntact: true,
      death: { reason: 'rejected', queue: 'jobs', count: 1 },
      refusal: 404,
    });
    const { content, properties } = await channel.get('jobs');
    assert.deepEqual([content.toString(), properties.headers], ['for node', { big: 2 ** 40 }]);
    assert.deepEqual(await depthOf(broker, 'from-node'), EMPTY);
  });

  it('aio-pika gets confirms, a return, deliveries and an RPC reply', async (t) => {
    const { broker, url } = await serve(t);
    assert.deepEqual(await reportOf(PYTHON, ['with_aio_pika.py', url]), {
      returned: 'NO_ROUTE',
      bodies: Array.from({ length: 100 }, (_, index) => index),
      sum: 5,
    });
    assert.deepEqual(await depthOf(broker, 'orders'), EMPTY);
  });

  it('a Celery worker runs tasks, returns their results and answers a ping', async (t) => {
    const { broker, url } = await serve(t);
    const env = { CELERY_BROKER_URL: url };
    const args = '-m celery --app with_celery worker --concurrency 1 --hostname worker@test'.split(' ');
    const options = { ...HERE, env: { ...HERE.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] };
    const worker = spawn(PYTHON, args, options);
    const [log, ended] = [text(worker.stderr), once(worker, 'exit')];
    try {
      const report = await reportOf(PYTHON, ['with_celery.py'], env);
      assert.deepEqual(report, { sum: 5, retries: 2, ping: [{ 'worker@test': { ok: 'pong' } }] });
    } finally {
      worker.kill('SIGTERM');
      await ended;
    }
    // Celery reconnects after an error of the broker's, and only its log tells.
    assert.doesNotMatch(await log, /Traceback|ERROR|CRITICAL/);
    assert.equal(worker.exitCode, 0);
    assert.deepEqual(await depthOf(broker, 'celery'), EMPTY);
  });
});
