// Filling and draining, for the parts that keep backlogs in a folder.
import { pour } from './wide/workloads.mjs';
import { body, ledger, worker } from './workloads.mjs';

export const PERSISTENT = { persistent: true };
export const SIZE = 256;
export const HOUR = 3_600_000;

/** Milliseconds from one hour to two. They repeat only after 3.6 million messages, and neighbours are far apart. */
export const scattered = (n) => HOUR + ((n * 2_224_921) % HOUR);

export async function secondsOf(act) {
  const start = performance.now();
  await act();
  return (performance.now() - start) / 1000;
}

/** Calls `send(channel, n)` for each n, and waits for the confirms. */
export async function publishAll(connection, count, send) {
  const channel = await connection.createConfirmChannel();
  await pour(channel, count, (n) => send(channel, n));
  await channel.waitForConfirms();
  await channel.close();
}

/** Declares the queues, and deals `count` messages out to them. */
export async function fill(connection, queues, count, properties = PERSISTENT) {
  const channel = await connection.createChannel();
  await Promise.all(queues.map((queue) => channel.assertQueue(queue)));
  await publishAll(connection, count, (publisher, n) =>
    publisher.sendToQueue(queues[n % queues.length], body(n, SIZE), properties),
  );
}

/** Publishes messages that reach `queue` after `delayOf(n)` milliseconds. */
export async function fillDelayed(connection, queue, count, delayOf) {
  const channel = await connection.createChannel();
  await channel.assertExchange('later', 'x-delayed-message', { arguments: { 'x-delayed-type': 'direct' } });
  await channel.assertQueue(queue);
  await channel.bindQueue(queue, 'later', queue);
  await publishAll(connection, count, (publisher, n) =>
    publisher.publish('later', queue, body(n, SIZE), { persistent: true, headers: { 'x-delay': delayOf(n) } }),
  );
}

/** Consumes the numbers below `count`, each once. */
export async function drain(connection, queue, count, size = SIZE) {
  const book = ledger(count, size);
  await worker(connection, queue, book, 200);
  await book.done;
}
