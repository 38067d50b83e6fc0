import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';

export const urlAt = (port) => `amqp://guest:guest@127.0.0.1:${port}`;

export const QUICK_RECOVERY = { recovery: { initialDelay: 20, maxDelay: 200, waitForConnect: false }, noDelay: true };

/** Polls until `check` gives something truthy, and resolves to that. */
export async function until(check, timeout = 60_000) {
  for (const deadline = Date.now() + timeout; Date.now() < deadline; await setTimeout(10)) {
    const found = await check();
    if (found) return found;
  }
  throw new Error(`Still false after ${timeout} ms: ${check}`);
}

/** Below the range of outgoing ports, so that no client takes it while its server is down. */
export async function lastingPort() {
  for (;;) {
    const port = 20_000 + Math.floor(Math.random() * 10_000);
    const server = createServer().listen(port, '127.0.0.1');
    const isFree = await once(server, 'listening').then(Boolean, () => false);
    await new Promise((resolve) => server.close(resolve));
    if (isFree) return port;
  }
}

/** A TCP proxy that goes on to the next of `ports` when one refuses, and that can fail on demand. */
export async function startProxy(t, ...ports) {
  const sockets = new Set();
  const servers = new Set();
  let isDown = false;
  let turn = 0;
  const listener = createServer({ noDelay: true }, (client) => {
    if (isDown) return client.destroy();
    const server = connect({ port: ports[turn % ports.length], host: '127.0.0.1', noDelay: true });
    server.on('error', (error) => error.code === 'ECONNREFUSED' && turn++);
    servers.add(server);
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      sockets.add(from);
      from.on('data', (bytes) => to.write(bytes));
      from.on('error', () => {}).on('close', () => to.destroy());
    }
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    url: urlAt(listener.address().port),
    /** The broker's answers wait, until `up`. */
    mute() {
      for (const server of servers) server.pause();
    },
    down() {
      isDown = true;
      for (const socket of sockets) socket.destroy();
    },
    up() {
      isDown = false;
      for (const server of servers) server.resume();
    },
    close() {
      proxy.down();
      listener.close();
    },
  };
  t?.after(proxy.close);
  return proxy;
}
