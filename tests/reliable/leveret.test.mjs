import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { build } from 'esbuild';
import { startWorker } from 'leveret/reliable';
import { openBroker } from '../support/broker.mjs';
import { next, send } from '../support/observe.mjs';
import { root, runProgram } from '../support/program.mjs';
import { forwardSuite } from './forward-suite.mjs';
import { poolSuite } from './pool-suite.mjs';
import { leveretBroker } from './scene.mjs';
import { workerSuite } from './worker-suite.mjs';

describe('on Leveret', () => {
  const broker = leveretBroker();
  describe('worker', () => workerSuite(broker));
  describe('pool', () => poolSuite(broker));
  describe('forward', () => forwardSuite(broker));

  it('a worker waits 1 s, 10 s, 1 min and 10 min by default', async (t) => {
    const { clock, connection, channel } = await openBroker(t);
    const times = [];
    const worker = await startWorker(connection, 'jobs', () => times.push(clock.monotonic()) && Promise.reject('no'));
    const parked = next(worker, 'parked');
    send(channel, 'jobs', 'job');
    await clock.advance(700_000);
    await parked;
    await worker.stop();
    assert.deepEqual(times, [0, 1000, 11_000, 71_000, 671_000]);
  });

  it('warns of a parked message if nobody listens, and lets the process end with its connection', async () => {
    const { code, stderr } = await runProgram(async () => {
      const { connect } = await import('leveret');
      const { startWorker } = await import('leveret/reliable');
      const connection = await connect('memory:');
      const channel = await connection.createChannel();
      await channel.assertQueue('jobs');
      channel.sendToQueue('jobs', Buffer.from('job'));
      process.once('warning', () => connection.close());
      await startWorker(connection, 'jobs', () => Promise.reject(new Error('bad\u001b[2J')), { retryDelays: [] });
    });
    assert.equal(code, 0);
    assert.match(stderr, /Parked in 'jobs.parked' after: "bad\\u001b\[2J"/);
  });

  it('imports only what a browser build has', async () => {
    const external = {
      name: 'external',
      setup: (on) => on.onResolve({ filter: /^(#|node:)/ }, () => ({ external: true })),
    };
    const entryPoints = [join(root, 'js/src/reliable.ts')];
    const options = { entryPoints, bundle: true, write: false, format: 'esm', metafile: true, plugins: [external] };
    const [{ imports }] = Object.values((await build(options)).metafile.outputs);
    assert.deepEqual([...new Set(imports.map(({ path }) => path))].sort(), ['#platform', 'node:buffer', 'node:events']);
  });
});
