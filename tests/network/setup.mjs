import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, connect as dial } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import amqplib from 'amqplib';
import { Broker } from 'leveret';
import { scratchFolder } from '../support/scratch.mjs';

/** A listening broker that closes with the test, and an in-process channel with the empty queue `jobs`. */
export async function serve(t, { location = 'memory:', ...options } = {}, listenOptions = {}) {
  const broker = await Broker.open(location, options);
  const listener = await broker.listen({ port: 0, ...listenOptions });
  // Hooks run in order, and the broker would wait for the raw clients that later ones destroy.
  t.after(() => void broker.close());
  const local = await (await broker.connect()).createConfirmChannel();
  await local.assertQueue('jobs');
  const jobs = async () => (await broker.queues()).find(({ name }) => name === 'jobs');
  return { broker, listener, url: listener.url, port: listener.port, local, jobs };
}

export const quiet = (emitter) => emitter.on('error', () => {});

/** A connection that ends with the test, and a confirm channel on it. */
export async function visit(t, url, options, library = amqplib) {
  const connection = quiet(await library.connect(url, { noDelay: true, ...options }));
  t.after(() => void connection.close().catch(() => {}));
  return { connection, channel: quiet(await connection.createConfirmChannel()) };
}

export const withLogin = (url, login) => url.replace('://', `://${login}@`);

/** For what a socket brings about without an event. Resolves to the first truthy result. */
export async function until(check) {
  for (let tries = 0; tries < 2000; tries++) {
    const result = await check();
    if (result) return result;
    await sleep(10);
  }
  throw new Error(`Never true: ${check}`);
}

/** A TCP server on loopback that ends with the test. */
export async function fakeServer(t, onSocket) {
  const sockets = [];
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.push(quiet(socket));
    onSocket(socket);
  });
  const cut = () => {
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  t.after(() => {
    server.close();
    cut();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `amqp://127.0.0.1:${server.address().port}`, server, sockets, cut };
}

/**
 * Stands between clients and a port. `cut` drops its connections, `mute` silences the server until `unmute`, and
 * `isDown` turns clients away.
 */
export async function relay(t, port) {
  const pairs = [];
  const link = await fakeServer(t, (socket) => {
    if (link.isDown) return void socket.once('data', () => socket.end());
    const upstream = quiet(dial({ host: '127.0.0.1', port, noDelay: true }));
    pairs.push([upstream, socket]);
    socket
      .on('close', () => upstream.destroy())
      .pipe(upstream)
      .pipe(socket);
  });
  link.mute = () => {
    for (const [upstream] of pairs) upstream.unpipe();
  };
  link.unmute = () => {
    for (const [upstream, socket] of pairs) upstream.pipe(socket);
  };
  return link;
}

/** Makes a self-signed certificate for loopback, so that `cert` serves as its own `ca`. Needs `openssl`. */
export function certificate(t, name) {
  const folder = scratchFolder(t);
  const command =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout key -out cert ' +
    `-subj /CN=${name} -addext subjectAltName=IP:127.0.0.1,DNS:localhost`;
  execFileSync('openssl', command.split(' '), { cwd: folder, stdio: 'pipe' });
  return { key: readFileSync(join(folder, 'key')), cert: readFileSync(join(folder, 'cert')) };
}
