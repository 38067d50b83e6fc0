import { execFile } from 'node:child_process';
import { root } from './run-node.mjs';

/** Runs Node without blocking. Resolves to `{ code, lines, stderr }`, where `code` is null after a hang. */
export function runChild(args, timeout = 20_000) {
  return new Promise((resolve) => {
    const child = execFile(process.execPath, args, { cwd: root, timeout, killSignal: 'SIGKILL' }, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, lines: stdout.split('\n').filter(Boolean), stderr }),
    );
  });
}

/** Calls `main(input)` in a new process. It is sent as text, so it must import what it uses. */
export function runProgram(main, input) {
  return runChild(['--input-type=module', '--eval', `await (${main})(${JSON.stringify(input)});`]);
}
