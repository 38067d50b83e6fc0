import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Broker } from 'leveret';
import { readCases } from './case-files.mjs';
import { runCase } from './interpreter.mjs';

/** A connection that reports its end at once and lets go later, as on a busy RabbitMQ. */
async function connectLingering(broker) {
  const connection = await broker.connect();
  const [close, createChannel] = [connection.close.bind(connection), connection.createChannel.bind(connection)];
  const channels = new Set();
  return Object.assign(connection, {
    async createChannel() {
      const channel = await createChannel();
      channels.add(channel);
      return channel.once('close', () => channels.delete(channel));
    },
    async close() {
      for (const emitter of [...channels, connection]) {
        emitter.emit('close');
        emitter.removeAllListeners('close');
      }
      setTimeout(() => close().catch(() => {}), 100);
    },
  });
}

for (const name of ['bindings/auto-delete-with-owner', 'queues/exclusive-lifetime']) {
  test(`${name} waits for an exclusive queue that outlasts its connection`, async (t) => {
    const broker = await Broker.open('memory:');
    t.after(() => broker.close());
    const testCase = readCases().find((candidate) => candidate.name === name);
    const { ok, report } = await runCase(testCase, { connect: () => connectLingering(broker) });
    assert.ok(ok, report);
  });
}
