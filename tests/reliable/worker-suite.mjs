import assert from 'node:assert/strict';
import { it } from 'node:test';
import { replayParked, startWorker } from 'leveret/reliable';
import { next } from '../support/observe.mjs';
import { until } from './network.mjs';
import { collect, numbers, openScene, unique } from './scene.mjs';

function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export function workerSuite(broker) {
  it('runs up to its concurrency, and a stop waits for those and leaves the rest', async (t) => {
    const { connection, queue, keep, send, ready, take } = await openScene(t, broker);
    await send(numbers(5));
    const [started, { open, opened }] = [[], gate()];
    const handler = async ({ content }) => {
      started.push(String(content));
      await opened;
      if (String(content) === '1') throw new Error('fails while stopping');
    };
    const worker = keep(await startWorker(connection, queue, handler, { concurrency: 3, retryDelays: [600_000] }));
    await until(() => started.length >= 3);
    let hasStopped = false;
    const stopped = worker.stop().then(() => (hasStopped = true));
    assert.equal(await ready(), 2);
    assert.equal(hasStopped, false);
    open();
    await stopped;
    assert.deepEqual(started, ['0', '1', '2']);
    assert.deepEqual(await take(), ['3', '4']);
    await until(async () => (await ready(`${queue}.retry.600000`)) === 1);
  });

  it('retries the message as it came, parks it with the error, and replays it', async (t) => {
    const { connection, channel, queue, keep, ready, take } = await openScene(t, broker);
    const [key, { queue: bystander }] = [unique(), await channel.assertQueue(unique())];
    await channel.bindQueue(queue, 'amq.direct', key);
    await channel.bindQueue(bystander, 'amq.direct', bystander);
    const seen = [];
    const handler = ({ fields, properties, content }, { attempt }) => {
      seen.push([
        attempt,
        fields.exchange,
        fields.routingKey,
        properties.messageId,
        properties.headers.mine,
        `${content}`,
      ]);
      content.fill('x');
      properties.headers.mine = 'changed';
      if (seen.length < 5) throw new RangeError('out of stock');
    };
    const worker = keep(await startWorker(connection, queue, handler, { retryDelays: [5, 5, 20] }));
    const [retries, parked] = [collect(worker, 'retry'), next(worker, 'parked')];
    const options = { messageId: 'm', headers: { mine: 1 }, CC: bystander, expiration: 600_000, userId: 'guest' };
    channel.publish('amq.direct', key, Buffer.from('job'), options);
    await parked;
    assert.deepEqual(
      retries.map(([, , delay]) => delay),
      [5, 5, 20],
    );

    const copy = await channel.get(`${queue}.parked`);
    const { headers, expiration, deliveryMode } = copy.properties;
    assert.deepEqual([headers['leveret-error'], headers['leveret-attempts']], ['RangeError: out of stock', 4]);
    assert.deepEqual([expiration, deliveryMode], [undefined, 2]);
    channel.nack(copy);
    await until(() => ready(`${queue}.parked`));
    assert.equal(await replayParked(connection, queue, { limit: 0 }), 0);
    assert.equal(await replayParked(connection, queue), 1);
    await until(() => seen.length === 5);
    assert.deepEqual(
      seen,
      [1, 2, 3, 4, 1].map((attempt) => [attempt, 'amq.direct', key, 'm', 1, 'job']),
    );
    assert.deepEqual(await take(bystander), ['job']);
    assert.deepEqual(await take(`${queue}.parked`), []);
  });

  it("keeps the routing key by which the queue's own dead letters go, through a retry and a replay", async (t) => {
    const { connection, channel, keep, ready, take } = await openScene(t, broker);
    const [key, queue, dead] = [unique(), unique(), unique()];
    await channel.assertQueue(queue, { deadLetterExchange: 'amq.direct' });
    await channel.assertQueue(dead);
    await channel.bindQueue(queue, 'amq.topic', key);
    await channel.bindQueue(dead, 'amq.direct', key);
    async function failOnce(retryDelays, event) {
      const stopAndFail = () => worker.stop() && Promise.reject('no');
      const worker = keep(await startWorker(connection, queue, stopAndFail, { retryDelays }));
      channel.publish('amq.topic', key, Buffer.from(event));
      await next(worker, event);
      await worker.stop();
    }
    const rejectNext = async () => channel.reject(await until(() => channel.get(queue)), false);
    await failOnce([5], 'retry');
    await rejectNext();
    await failOnce([], 'parked');
    await until(() => ready(`${queue}.parked`));
    await replayParked(connection, queue);
    await rejectNext();
    await until(async () => (await ready(dead)) === 2);
    assert.deepEqual(await take(dead), ['retry', 'parked']);
  });

  it('retries in full after its retry queue was deleted, whatever the handler throws', async (t) => {
    const { connection, channel, queue, keep, send } = await openScene(t, broker);
    const attempts = [];
    const handler = (_, { attempt }) => attempts.push(attempt) === 1 && Promise.reject(Object.create(null));
    keep(await startWorker(connection, queue, handler, { retryDelays: [5] }));
    await channel.deleteQueue(`${queue}.retry.5`);
    await send(['job']);
    await until(() => attempts.length === 2);
    assert.deepEqual(attempts, [1, 2]);
  });

  it('holds the original when its copy is returned, and declares the queue again', async (t) => {
    const { connection, channel, queue, keep, send, take } = await openScene(t, broker);
    const worker = keep(await startWorker(connection, queue, () => Promise.reject('no'), { retryDelays: [] }));
    await channel.deleteQueue(`${queue}.parked`);
    await Promise.all([next(worker, 'parked'), send(['job'])]);
    assert.equal(worker.warnings[0][0].reason, 'returned');
    assert.deepEqual(await take(`${queue}.parked`), ['job']);
  });

  it('gives the original back if its copy is never confirmed', async (t) => {
    const { connection, channel, queue, keep, send, take } = await openScene(t, broker);
    const worker = keep(await startWorker(connection, queue, () => Promise.reject('no'), { retryDelays: [] }));
    await channel.deleteQueue(`${queue}.parked`);
    await channel.assertQueue(`${queue}.parked`, { maxLength: 0, overflow: 'reject-publish' });
    const [[warning]] = await Promise.all([next(worker, 'warning'), send(['job'])]);
    assert.equal(warning.reason, 'nacked');
    await worker.stop();
    assert.deepEqual(await until(() => take().then((bodies) => bodies.length > 0 && bodies)), ['job']);
  });

  it("replays a message that has no history with its queue's name as the key", async (t) => {
    const { connection, channel, queue, ready } = await openScene(t, broker);
    await channel.assertQueue(`${queue}.parked`);
    channel.sendToQueue(`${queue}.parked`, Buffer.from('job'));
    await until(() => ready(`${queue}.parked`));
    await replayParked(connection, queue);
    assert.equal((await until(() => channel.get(queue))).fields.routingKey, queue);
  });

  it('leaves a message parked if its replay is nacked', async (t) => {
    const full = { maxLength: 0, overflow: 'reject-publish' };
    const { connection, channel, queue, ready } = await openScene(t, broker, full);
    await channel.assertQueue(`${queue}.parked`);
    channel.sendToQueue(`${queue}.parked`, Buffer.from('job'));
    await channel.waitForConfirms();
    await assert.rejects(replayParked(connection, queue), { reason: 'nacked' });
    await until(async () => (await ready(`${queue}.parked`)) === 1);
  });

  it('leaves a message parked if its queue is gone', async (t) => {
    const { connection, channel, ready } = await openScene(t, broker);
    const gone = unique();
    await channel.assertQueue(`${gone}.parked`);
    channel.sendToQueue(`${gone}.parked`, Buffer.from('job'));
    await channel.waitForConfirms();
    await assert.rejects(replayParked(connection, gone), /NOT_FOUND/);
    await until(async () => (await ready(`${gone}.parked`)) === 1);
  });

  it('comes back after an outage, once its running handler has ended', async (t) => {
    const { queue, keep, send, unreliable, channel } = await openScene(t, broker);
    const { proxy, connection } = await unreliable();
    const [log, { open, opened }] = [[], gate()];
    const handler = ({ fields }) => log.push(fields.redelivered) && opened;
    keep(await startWorker(connection, queue, handler));
    await send(['job']);
    await until(() => log.length);
    proxy.down();
    await next(connection, 'connect-failed');
    proxy.up();
    await next(connection, 'connect');
    await until(async () => (await channel.checkQueue(queue)).consumerCount === 0);
    open();
    await until(() => log.length === 2);
    assert.deepEqual(log, [false, true]);
  });

  it('comes back after its queue was deleted, and stops during an outage', async (t) => {
    const { queue, keep, send, unreliable, channel } = await openScene(t, broker);
    const { proxy, connection } = await unreliable();
    const log = [];
    const worker = keep(await startWorker(connection, queue, ({ content }) => log.push(`${content}`)));
    await channel.deleteQueue(queue);
    await until(() => worker.warnings.length);
    assert.match(worker.warnings[0][0].message, /cancelled the consumer/);
    await channel.assertQueue(queue);
    await send(['job']);
    await until(() => log.length);
    proxy.down();
    await next(connection, 'connect-failed');
    await worker.stop();
  });

  it('refuses a missing queue and bad options', async (t) => {
    const { connection, queue } = await openScene(t, broker);
    await assert.rejects(startWorker(connection, unique(), assert.fail), /NOT_FOUND/);
    await assert.rejects(startWorker(connection, 'q'.repeat(245), assert.fail), /retry queue must have/);
    await assert.rejects(startWorker(connection, queue), /handler must be a function/);
    await assert.rejects(startWorker(connection, queue, assert.fail, { concurrency: 0 }), /concurrency must be/);
    await assert.rejects(startWorker(connection, queue, assert.fail, { retryDelays: [-1] }), /retryDelays must be/);
  });
}
