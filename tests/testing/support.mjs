import { once } from 'node:events';
import { createServer } from 'node:net';
import { TestBroker } from 'leveret/testing';

export async function openBroker(t, options) {
  const broker = await TestBroker.open(options);
  // A later trap may get the same port.
  t.after(() => broker.close().finally(() => broker.releaseRoutes()));
  return broker;
}

/** A port that stands for the network. It hangs up on whoever comes, and counts them. */
export async function openTrap(t) {
  const trap = { visits: 0 };
  const server = createServer((socket) => {
    trap.visits++;
    socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  const { port } = server.address();
  return Object.assign(trap, { port, url: `amqp://127.0.0.1:${port}` });
}

/** A confirm channel with the durable queue `jobs`. `closed` resolves to the error that ends the connection. */
export async function openJobs(connecting) {
  const model = await connecting;
  const closed = new Promise((resolve) => model.on('error', () => {}).on('close', resolve));
  const channel = await model.createConfirmChannel();
  await channel.assertQueue('jobs');
  const send = (text, options = { persistent: true }) =>
    new Promise((resolve) => channel.sendToQueue('jobs', Buffer.from(text), options, (no) => resolve(!no)));
  return { model, channel, closed, send };
}

export const bodies = async (broker, queue = 'jobs') => (await broker.peek(queue)).map(({ content }) => `${content}`);
