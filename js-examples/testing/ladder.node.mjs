// node --test js-examples/testing/ladder.node.mjs
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TestBroker } from 'leveret/testing';
import { startWorker } from './ladder.cjs';

test('a failing job is retried for 30 minutes, and then parked', async (t) => {
  t.mock.timers.enable();
  const began = performance.now();
  const broker = await TestBroker.open();
  t.after(() => broker.close());
  broker.clock.drive(t.mock.timers, { step: 60_000 });
  const start = Date.now();
  const minutes = [];
  const worker = await startWorker(await broker.connect(), () => {
    minutes.push((Date.now() - start) / 60_000);
    throw new Error('the mail server is down');
  });

  worker.submit('send the invoice');
  await broker.clock.advance(30 * 60_000);

  assert.deepEqual(minutes, [0, 1, 5, 15, 30]);
  assert.deepEqual(
    (await broker.peek('parked')).map(({ content }) => content.toString()),
    ['send the invoice'],
  );
  console.log(`30 minutes took ${(performance.now() - began).toFixed(1)} ms`);
});
