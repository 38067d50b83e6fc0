// Whether a broker keeps Node running. These use the real clock, since its timer is the subject.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from '../support/program.mjs';

/** Runs `scenario` with a channel that has the queue `jobs`, and expects the process to end by itself. */
async function outputOf(scenario) {
  const { code, lines, stderr } = await runProgram(`async () => {
    const broker = await (await import('leveret')).Broker.open('memory:');
    const connection = await broker.connect();
    const channel = await connection.createChannel();
    await channel.assertQueue('jobs');
    const print = (message) => console.log(message.content.toString());
    await (${scenario})({ broker, connection, channel, print, toJobs: { deadLetterExchange: '', deadLetterRoutingKey: 'jobs' } });
  }`);
  assert.equal(code, 0, stderr);
  return lines;
}

test('an idle broker lets Node end, once its messages are delivered', async () => {
  const lines = await outputOf(async ({ channel, print }) => {
    await channel.assertQueue('stale', { messageTtl: 3e9, expires: 3e9 });
    await channel.consume('jobs', print);
    for (const queue of ['stale', 'jobs']) channel.sendToQueue(queue, Buffer.from(queue));
  });
  assert.deepEqual(lines, ['jobs']);
});

test('a delayed retry keeps Node running for its consumer, and no longer', async () => {
  const lines = await outputOf(async ({ channel, print, toJobs }) => {
    await channel.assertQueue('wait', { messageTtl: 100, ...toJobs });
    await channel.consume('jobs', print);
    channel.sendToQueue('wait', Buffer.from('retried'));
  });
  assert.deepEqual(lines, ['retried']);
});

test('a delayed retry lets Node end once its consumer is gone', async () => {
  const lines = await outputOf(async ({ connection, channel, print, toJobs }) => {
    await channel.assertQueue('wait', { messageTtl: 3e9, ...toJobs });
    await channel.consume('jobs', print);
    channel.sendToQueue('wait', Buffer.from('retried'));
    await connection.close();
  });
  assert.deepEqual(lines, []);
});

test('closing the broker lets Node end while a retry is awaited', async () => {
  const lines = await outputOf(async ({ broker, channel, print, toJobs }) => {
    await channel.assertQueue('wait', { messageTtl: 3e9, ...toJobs });
    await channel.consume('jobs', print);
    channel.sendToQueue('wait', Buffer.from('retried'));
    await broker.close();
  });
  assert.deepEqual(lines, []);
});

test('a parked dead letter keeps Node running for its consumer', async () => {
  const lines = await outputOf(async ({ channel, print }) => {
    const args = { 'x-queue-type': 'quorum', 'x-dead-letter-strategy': 'at-least-once' };
    await channel.assertQueue('safe', {
      arguments: args,
      overflow: 'reject-publish',
      deadLetterExchange: 'amq.fanout',
    });
    channel.sendToQueue('safe', Buffer.from('parked'));
    channel.reject(await channel.get('safe'), false);
    await channel.bindQueue('jobs', 'amq.fanout', '');
    await channel.consume('jobs', print);
  });
  assert.deepEqual(lines, ['parked']);
});

test('a drop listener keeps Node running for an expiry', async () => {
  const lines = await outputOf(({ broker, channel, print }) => {
    broker.on('drop', print);
    channel.sendToQueue('jobs', Buffer.from('expired'), { expiration: 50 });
  });
  assert.deepEqual(lines, ['expired']);
});

test('what a drop listener throws is uncaught, and the broker goes on', async () => {
  const lines = await outputOf(async ({ broker, channel }) => {
    process.on('uncaughtException', (error) => console.log(error.message));
    broker.on('drop', ({ content }) => {
      throw new Error(content);
    });
    for (const body of ['a', 'b']) channel.sendToQueue('missing', Buffer.from(body));
    await broker.idle();
    console.log((await channel.checkQueue('jobs')).queue);
  });
  assert.deepEqual(lines.sort(), ['a', 'b', 'jobs']);
});

test('fake timers do not stop a broker', async () => {
  const lines = await outputOf(async ({ channel, print, toJobs }) => {
    for (const timers of [globalThis, (await import('node:timers')).default]) {
      Object.assign(timers, { setTimeout() {}, setImmediate() {} });
    }
    await channel.assertQueue('wait', { messageTtl: 20, ...toJobs });
    await channel.consume('jobs', print);
    channel.sendToQueue('wait', Buffer.from('retried'));
  });
  assert.deepEqual(lines, ['retried']);
});
