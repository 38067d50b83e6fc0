import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { root } from '../support/program.mjs';

/** Starts an example that serves. `printed(pattern)` resolves to the first match in its output, now or later. */
export function startExample(...args) {
  const child = spawn(process.execPath, [...args, '--port=0'], { cwd: root, stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const lines = [];
  const output = createInterface({ input: child.stdout }).on('line', (line) => lines.push(line));
  return {
    lines,
    async printed(pattern) {
      for (;;) {
        const match = pattern.exec(lines.join('\n'));
        if (match) return match;
        const hasEnded = await Promise.race([once(output, 'line').then(() => false), closed]);
        if (hasEnded) throw new Error(`The example ended before it printed ${pattern}:\n${lines.join('\n')}`);
      }
    },
    async stop() {
      child.kill();
      await closed;
    },
  };
}
