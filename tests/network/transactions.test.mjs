import assert from 'node:assert/strict';
import { it } from 'node:test';
import amqplib from 'amqplib';
import { serve } from './setup.mjs';

const [SELECT, COMMIT] = [10, 20].map((method) => (90 << 16) | method);

it('a transaction that is larger than the memory limit is read to its commit', { timeout: 10_000 }, async (t) => {
  const { url, broker } = await serve(t, { memoryLimit: 1 << 20 });
  const channel = await (await amqplib.connect(url)).on('error', () => {}).createChannel();
  await channel.rpc(SELECT, {}, SELECT + 1);
  for (let count = 0; count < 100; count++) channel.sendToQueue('jobs', Buffer.alloc(30_000));
  await channel.rpc(COMMIT, {}, COMMIT + 1);
  assert.equal((await broker.queues())[0].ready, 100);
});
