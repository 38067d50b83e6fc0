import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Broker } from 'leveret';

/** Options for starting a program of this folder. */
export const HERE = {
  cwd: fileURLToPath(new URL('.', import.meta.url)),
  env: { ...process.env, PYTHONDONTWRITEBYTECODE: '1' },
  timeout: 60_000,
  killSignal: 'SIGKILL',
};

/** A broker that listens on a free port of loopback, and closes with the test. */
export async function serve(t, { protocol, ...options } = {}) {
  const broker = await Broker.open('memory:', options);
  t.after(() => broker.close());
  const { url } = await broker.listen({ port: 0, protocol });
  return { broker, url };
}

/** Runs a client program, and resolves to the JSON in which it reports what it saw. */
export async function reportOf(program, args, env) {
  const { stdout } = await promisify(execFile)(program, args, { ...HERE, env: { ...HERE.env, ...env } });
  return JSON.parse(stdout);
}

/** A queue's ready and unacked messages, as the broker counts them. */
export async function depthOf(broker, name) {
  const { ready, unacked } = (await broker.queues()).find((queue) => queue.name === name);
  return { ready, unacked };
}
