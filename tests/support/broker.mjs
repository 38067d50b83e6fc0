import { describe } from 'node:test';
import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';

/** Defines a suite once for each engine. */
export function onEachEngine(define) {
  for (const engine of ['native', 'wasm']) describe(engine, () => define(engine));
}

/** A private broker on a manual clock, which closes with the test, and a channel with the empty queue `jobs`. */
export async function openBroker(t, { location = 'memory:', ...options } = {}, queueOptions) {
  const clock = options.clock ?? new ManualClock(Date.UTC(2030, 0));
  const broker = await Broker.open(location, { ...options, clock });
  t.after(() => broker.close());
  // Some tests lose dead letters on purpose, which would be a warning.
  broker.on('hint', () => {});
  const connection = await broker.connect();
  const channel = await connection.createChannel();
  await channel.assertQueue('jobs', queueOptions);
  return { broker, clock, connection, channel };
}
