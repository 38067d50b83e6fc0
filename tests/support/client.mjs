// With REFERENCE_URL set to a RabbitMQ, tests that connect through this file run on amqplib, which checks the tests.
import { randomUUID } from 'node:crypto';

const { REFERENCE_URL } = process.env;

/** What to import, and what to give its `connect`. */
export const target = { library: REFERENCE_URL ? 'amqplib' : 'leveret', url: REFERENCE_URL ?? 'memory:client' };
export const library = await import(target.library);

export const unique = () => `test-${randomUUID()}`;

/** A connection that ends with the test, a channel on it, and an empty queue. */
export async function open(t, { confirm = false, channel: channelOptions, queue: queueOptions } = {}) {
  const connection = await library.connect(target.url);
  let isOpen = true;
  connection.connection.once('close', () => {
    isOpen = false;
  });
  t.after(() => isOpen && connection.close());
  const channel = await connection[confirm ? 'createConfirmChannel' : 'createChannel'](channelOptions);
  const { queue } = await channel.assertQueue('', { exclusive: true, ...queueOptions });
  return { connection, channel, queue };
}

/** Publishes a message and gets it back. */
export function roundTrip({ channel, queue }, options, content = Buffer.from('body')) {
  channel.sendToQueue(queue, content, options);
  return channel.get(queue, { noAck: true });
}
