// One measurement in a process of its own, so that none inherits another's heap or compiled code.
import { fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const SELF = fileURLToPath(import.meta.url);
const PATIENCE = 300_000;

/** If `folder` is set, each process leaves a CPU profile there. */
export const profiling = { folder: undefined };

export const profileName = ({ name, side }) => `${name}-${side}.cpuprofile`;

export function profilerFlags(job) {
  if (!profiling.folder) return [];
  return ['--cpu-prof', `--cpu-prof-dir=${profiling.folder}`, `--cpu-prof-name=${profileName(job)}`];
}

/**
 * Resolves to what the `measure` export of the module at `url` returns for `job`. `options` go to `fork`. With
 * `job.isKilled` the process then ends by SIGKILL, in the middle of whatever `measure` has left running.
 */
export function inOwnProcess(url, job, options) {
  return new Promise((resolve, reject) => {
    const execArgv = [...(options?.execArgv ?? process.execArgv), ...profilerFlags(job)];
    const child = fork(SELF, { timeout: PATIENCE, ...options, execArgv });
    let result;
    child.on('message', (message) => (result = message));
    child.on('error', reject);
    child.on('close', (code, signal) => {
      if ((code === 0 || job.isKilled) && result !== undefined) resolve(result);
      else reject(new Error(`Measuring ${job.name} on ${job.side} gave no result (ended with ${signal ?? code})`));
    });
    child.send({ url, job });
  });
}

if (process.argv[1] === SELF) {
  process.once('message', async ({ url, job }) => {
    const { measure } = await import(url);
    const end = () => (job.isKilled ? process.kill(process.pid, 'SIGKILL') : process.exit(0));
    process.send(await measure(job), end);
  });
}
