import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ManualClock } from 'leveret/testing';
import { runProgram } from '../support/program.mjs';
import { openBroker, openJobs } from './support.mjs';

async function expireInRealTime(order) {
  const { mock } = await import('node:test');
  if (order === 'before') mock.timers.enable();
  const { connect } = await import('leveret');
  const { TestBroker } = await import('leveret/testing');
  if (order === 'after') mock.timers.enable();
  for (const state of ['mocked', 'reset']) {
    const broker = await TestBroker.open({ clock: 'system' });
    const channel = await (await connect((await broker.listen()).url)).createChannel();
    await channel.assertQueue('out');
    await channel.assertQueue('in', { messageTtl: 5, deadLetterExchange: '', deadLetterRoutingKey: 'out' });
    channel.sendToQueue('in', Buffer.from(state));
    console.log(`${(await new Promise((resolve) => channel.consume('out', resolve))).content}`);
    await broker.close();
    mock.timers.reset();
  }
}

for (const order of ['before', 'after']) {
  test(`a broker keeps real time with timers mocked ${order} it loads, and the process ends`, async () => {
    const { code, lines, stderr } = await runProgram(expireInRealTime, order);
    assert.deepEqual([code, lines.slice(0, 2)], [0, ['mocked', 'reset']], stderr);
  });
}

test("the clock moves node:test's timers, in steps", async (t) => {
  t.mock.timers.enable();
  const broker = await openBroker(t);
  broker.clock.drive(t.mock.timers, { step: 10 });
  const { channel } = await openJobs(broker.connect());
  setTimeout(() => channel.sendToQueue('jobs', Buffer.from('a'), { expiration: 103 }), 25);
  let droppedAt;
  broker.current.on('drop', () => {
    droppedAt = [Date.now(), broker.clock.now()];
  });
  await broker.clock.advance(200);
  assert.deepEqual(droppedAt, [133, 133]);
});

test('drive refuses what it cannot move', () => {
  assert.throws(() => new ManualClock().drive({}), /Expected jest, vi/);
  assert.throws(() => new ManualClock().drive({ tick() {} }, { step: 0 }), /'step'/);
});
