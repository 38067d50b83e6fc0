import { execFile } from 'node:child_process';
import { existsSync, statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const SCRIPT = fileURLToPath(new URL('rabbitmq', import.meta.url));
const SHARED_MEMORY = '/dev/shm';

/** RabbitMQ does some work only after a disk write that no reply waits for, so a busy disk changes its answers. */
function quickestFolder() {
  if (!existsSync(SHARED_MEMORY)) return tmpdir();
  const { bavail, bsize } = statfsSync(SHARED_MEMORY);
  // A container may have only 64 MB there, which would raise RabbitMQ's disk alarm.
  return bavail * bsize > 2 ** 30 ? SHARED_MEMORY : tmpdir();
}

/** Starts a throw-away RabbitMQ on loopback, using `port` and the two after it. Resolves to `{ url, ctl, stop }`. */
export async function startRabbitMq(port, folder = quickestFolder()) {
  const env = { ...process.env, TMPDIR: folder };
  const run = (verb, ...args) => promisify(execFile)(SCRIPT, [verb, String(port), ...args], { env });
  await run('start');
  return {
    url: `amqp://guest:guest@127.0.0.1:${port}`,
    ctl: (...args) => run('ctl', ...args),
    stop: () => run('clean'),
  };
}
