// Compiled, never run: the connections and database handles of the real packages fit.
import amqplib from 'amqplib';
import { connect } from 'leveret';
import { channelPool, forward, postgresInbox, postgresOutbox, startWorker } from 'leveret/reliable';
import pg from 'pg';

const pool = new pg.Pool();
const outbox = await postgresOutbox(pool);
const inbox = await postgresInbox(pool, 'billing');
const id: string = await outbox.add(await pool.connect(), { routingKey: 'orders', content: '' });

for (const connection of [
  await connect('memory:'),
  await connect('memory:', { recovery: true }),
  await amqplib.connect('amqp://localhost'),
  await amqplib.connect('amqp://localhost', { recovery: true }),
]) {
  outbox.relay(connection).on('failed', (message) => message.attempts + 1);
  await startWorker(connection, id, (message) => inbox.once(message, (client) => client.query('SELECT 1')));
  await forward(connection, 'orders', connection);
  await channelPool(connection).publish('', 'orders', 'body');
}
// @ts-expect-error A client is not a pool.
await postgresOutbox(new pg.Client());
