// In a project with leveret and vitest, as ladder.test.ts: npx vitest run
import { performance } from 'node:perf_hooks';
import { TestBroker } from 'leveret/testing';
import { afterEach, expect, test, vi } from 'vitest';
import { startWorker } from './ladder.cjs';

afterEach(() => vi.useRealTimers());

test('a failing job is retried for 30 minutes, and then parked', async () => {
  vi.useFakeTimers();
  const began = performance.now();
  await using broker = await TestBroker.open();
  broker.clock.drive(vi);
  const start = Date.now();
  const minutes: number[] = [];
  const worker = await startWorker(await broker.connect(), () => {
    minutes.push((Date.now() - start) / 60_000);
    throw new Error('the mail server is down');
  });

  worker.submit('send the invoice');
  await broker.clock.advance(30 * 60_000);

  expect(minutes).toEqual([0, 1, 5, 15, 30]);
  expect((await broker.peek('parked')).map(({ content }) => content.toString())).toEqual(['send the invoice']);
  console.log(`30 minutes took ${(performance.now() - began).toFixed(1)} ms`);
});
