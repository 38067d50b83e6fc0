import { execFile, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** Runs Node, by default in the checkout, and returns what it printed. Throws unless it ends by itself with 0. */
export function runNode(args, options) {
  const defaults = { cwd: root, encoding: 'utf8', timeout: 120_000 };
  const { error, status, signal, stdout, stderr } = spawnSync(process.execPath, args, { ...defaults, ...options });
  if (error || status !== 0) throw new Error(`Node ended with ${error?.code ?? signal ?? status}\n${stdout}${stderr}`);
  return stdout;
}

/**
 * Runs Node without blocking, through the command `under` if there is one. Resolves to `{ code, lines, stderr }`, where
 * `code` is null after a signal or a hang.
 */
export function runChild(args, timeout = 20_000, under = []) {
  const [command, ...rest] = [...under, process.execPath, ...args];
  return new Promise((resolve) => {
    const child = execFile(command, rest, { cwd: root, timeout, killSignal: 'SIGKILL' }, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, lines: stdout.split('\n').filter(Boolean), stderr }),
    );
  });
}

/** Node's arguments for calling `main(input)`. It is sent as text, so it must import what it uses. */
export const programArguments = (main, input) => [
  '--input-type=module',
  '--eval',
  `await (${main})(${JSON.stringify(input)});`,
];

/** Calls `main(input)` in a new process. */
export function runProgram(main, input, under) {
  return runChild(programArguments(main, input), undefined, under);
}
