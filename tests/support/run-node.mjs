import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** Runs Node, by default in the checkout, and returns what it printed. Throws unless it ends by itself with 0. */
export function runNode(args, options) {
  const defaults = { cwd: root, encoding: 'utf8', timeout: 120_000 };
  const { error, status, signal, stdout, stderr } = spawnSync(process.execPath, args, { ...defaults, ...options });
  if (error || status !== 0) throw new Error(`Node ended with ${error?.code ?? signal ?? status}\n${stdout}${stderr}`);
  return stdout;
}
