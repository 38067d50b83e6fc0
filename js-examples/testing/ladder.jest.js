// In a project with leveret and jest: npx jest --testMatch '**/ladder.jest.js'
const { performance } = require('node:perf_hooks');
const { TestBroker } = require('leveret/testing');
const { startWorker } = require('./ladder.cjs');

let broker;
afterEach(async () => {
  await broker.close();
  jest.useRealTimers();
});

test('a failing job is retried for 30 minutes, and then parked', async () => {
  jest.useFakeTimers();
  const began = performance.now();
  broker = await TestBroker.open();
  broker.clock.drive(jest);
  const start = Date.now();
  const minutes = [];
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
