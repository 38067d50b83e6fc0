// Each case runs on amqplib too, which checks the expectations.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { describe, it } from 'node:test';
import amqplib from 'amqplib';
import * as leveret from 'leveret';
import { bodyOf, next, send } from '../support/observe.mjs';
import { fakeServer, relay, serve, until } from './setup.mjs';

const ABRUPT = 'Socket closed abruptly during opening handshake';

for (const [name, library] of Object.entries({ amqplib, leveret })) {
  async function start(t, recovery, isDown = false) {
    const served = await serve(t);
    const link = Object.assign(await relay(t, served.port), { isDown });
    const settings = { initialDelay: 1, jitter: 0, waitForConnect: false, ...recovery };
    const model = await library.connect(link.url, { noDelay: true, recovery: settings });
    t.after(() => void model.close());
    const log = [];
    model.on('connect', () => log.push('connect'));
    model.on('reconnect-scheduled', ({ attempt, delay }) => log.push(`attempt ${attempt} in ${delay}`));
    for (const event of ['error', 'disconnect', 'connect-failed', 'reconnect-failed']) {
      model.on(event, (error) => log.push(`${event}: ${error.message}`));
    }
    return { ...served, link, model, log };
  }

  describe(`recovery in ${name}`, () => {
    it('reconnects, runs setup again, and holds calls meanwhile', async (t) => {
      const bodies = [];
      const setup = async (model) =>
        (await model.createChannel()).consume('jobs', (message) => bodies.push(bodyOf(message)), { noAck: true });
      const { link, model, log } = await start(t, { setup });
      assert.equal(await model.waitForConnect(), model);
      link.sockets[0].end();
      await next(model, 'disconnect');
      send(await model.createConfirmChannel(), 'jobs', 'after');
      await until(() => bodies.includes('after'));
      assert.deepEqual(log, [
        'connect',
        'error: Unexpected close',
        'disconnect: Unexpected close',
        'attempt 1 in 1',
        'connect',
      ]);
    });

    it('reconnects after a forced close, with no error', async (t) => {
      const { broker, model, log } = await start(t);
      await model.waitForConnect();
      broker.admin.closeConnection(broker.admin.list('connections').at(-1).link, 'moved');
      await next(model, 'connect');
      const closed = 'Connection closed: 320 (CONNECTION-FORCED) with message "CONNECTION_FORCED - moved"';
      assert.deepEqual(log, ['connect', `disconnect: ${closed}`, 'attempt 1 in 1', 'connect']);
    });

    it('backs off up to maxDelay, and gives up after maxRetries', async (t) => {
      const { model, log } = await start(t, { factor: 3, maxDelay: 5, maxRetries: 3 }, true);
      await Promise.all(
        [model.waitForConnect(), model.createChannel()].map((call) => assert.rejects(call, { message: ABRUPT })),
      );
      const failed = `connect-failed: ${ABRUPT}`;
      assert.deepEqual(log, [
        failed,
        'attempt 1 in 1',
        failed,
        'attempt 2 in 3',
        failed,
        'attempt 3 in 5',
        failed,
        `reconnect-failed: ${ABRUPT}`,
      ]);
      await assert.rejects(model.createChannel(), { message: ABRUPT });
    });

    it('counts initialMaxRetries only before the first connection', async (t) => {
      const options = { initialMaxRetries: 0, maxRetries: null };
      await assert.rejects((await start(t, options, true)).model.waitForConnect(), { message: ABRUPT });
      const { link, model, log } = await start(t, options);
      await model.waitForConnect();
      link.sockets[0].end();
      await next(model, 'disconnect');
      assert.equal(log.at(-1), 'attempt 1 in 1');
    });

    it('reads numbers that are given as text, as from the environment', async (t) => {
      const { model, log } = await start(
        t,
        { initialDelay: '2', factor: '2', maxDelay: 'none', maxRetries: '2' },
        true,
      );
      await next(model, 'reconnect-failed');
      assert.deepEqual(
        log.filter((line) => line.startsWith('attempt')),
        ['attempt 1 in 2', 'attempt 2 in 4'],
      );
    });

    it('retries a failed setup on a new connection', async (t) => {
      let calls = 0;
      const setup = (_model, done) => done(++calls === 1 ? new Error('not yet') : undefined);
      const { broker, model, log } = await start(t, { setup, calculateDelay: (attempt) => attempt + 1.4 });
      await model.waitForConnect();
      assert.deepEqual(log, ['connect-failed: not yet', 'attempt 1 in 2', 'connect']);
      assert.equal(broker.admin.list('connections').length, 2);
    });

    it('gives up on a calculateDelay that returns no number', async (t) => {
      const { model } = await start(t, { calculateDelay: () => undefined }, true);
      await assert.rejects(model.waitForConnect(), /calculateDelay must return .* \(got undefined\)/);
    });

    it('forwards blocked and unblocked', async (t) => {
      const { url, local } = await serve(t, { memoryLimit: 100_000 });
      const model = await library.connect(url, { recovery: true });
      (await model.createChannel()).sendToQueue('jobs', Buffer.alloc(110_000));
      assert.deepEqual(await next(model, 'blocked'), ['low on memory']);
      await Promise.all([next(model, 'unblocked'), local.purgeQueue('jobs')]);
      await model.close();
    });

    it('stops at close during a wait, and during setup', async (t) => {
      const waiting = await start(t, { initialDelay: 600_000 }, true);
      await next(waiting.model, 'reconnect-scheduled');
      await Promise.all([assert.rejects(waiting.model.createChannel(), /Connection closed/), waiting.model.close()]);

      let hasStarted = false;
      const setup = () =>
        new Promise(() => {
          hasStarted = true;
        });
      const { broker, model, log } = await start(t, { setup });
      await until(() => hasStarted);
      await model.close();
      assert.deepEqual([log, broker.admin.list('connections').length], [[], 1]);
    });

    it('does not make close wait for a broker that never answers', { timeout: 10_000 }, async (t) => {
      const { url, server } = await fakeServer(t, () => {});
      const model = await library.connect(url, { recovery: { waitForConnect: false } });
      await once(server, 'connection');
      await model.close();
      await assert.rejects(model.waitForConnect(), /Connection closed/);
    });
  });
}
