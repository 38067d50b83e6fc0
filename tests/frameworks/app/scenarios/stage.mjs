// Gives a scenario a test broker and a URL that leads to it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { TestBroker } from 'leveret/testing';

async function throughPort(play, broker) {
  const { port } = await broker.listen();
  await play({ broker, url: `amqp://guest:guest@127.0.0.1:${port}`, port, vhost: '/', login: 'guest' });
}

/** The URL names a port of our own, so a client that misses the route is caught there. */
async function throughRoute(play, broker) {
  const trap = createServer((socket) => socket.destroy());
  await once(trap.listen(0, '127.0.0.1'), 'listening');
  const { port } = trap.address();
  const caught = once(trap, 'connection').then(() => assert.fail('A client went to the network'));
  const release = broker.route(`amqp://127.0.0.1:${port}/shop`);
  try {
    const url = `amqp://app:app@127.0.0.1:${port}/shop`;
    await Promise.race([caught, play({ broker, url, port, vhost: 'shop', login: 'app' })]);
  } finally {
    // A later broker may listen on the same port.
    release();
    trap.close();
  }
}

export function register(test, framework, scenarios) {
  const through = { port: throughPort, route: throughRoute }[process.env.THROUGH];
  for (const [name, play] of Object.entries(scenarios)) {
    test(`${framework} ${name}`, async () => {
      const broker = await TestBroker.open({ hints: 'fail' });
      await through(play, broker).finally(() => broker.close());
    });
  }
}

/** Waits for something that has no event, such as bytes that are still in a socket. */
export async function until(check) {
  for (let tries = 0; tries < 5000; tries++) {
    if (await check()) return;
    await setTimeout(2);
  }
  assert.fail(`Never true: ${check}`);
}

export function untilQueue(broker, name, counts) {
  const fits = (queue) => queue.name === name && Object.entries(counts).every(([key, count]) => queue[key] === count);
  return until(async () => (await broker.queues()).some(fits));
}
