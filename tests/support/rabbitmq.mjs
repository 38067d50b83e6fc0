import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const SCRIPT = fileURLToPath(new URL('rabbitmq', import.meta.url));

/** Starts a throw-away RabbitMQ on loopback, using `port` and the two after it. Resolves to `{ url, stop }`. */
export async function startRabbitMq(port) {
  const run = (verb) => promisify(execFile)(SCRIPT, [verb, String(port)]);
  await run('start');
  return { url: `amqp://guest:guest@127.0.0.1:${port}`, stop: () => run('clean') };
}
