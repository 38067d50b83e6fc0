import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { it } from 'node:test';
import { root } from '../support/program.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { assertCasesPass } from './recorded-cases.mjs';

it("every recorded case passes through amqplib against 'leveret serve'", async (t) => {
  const command = ['serve', '--data', `file:${scratchFolder(t)}`, '--port', '0', '--http-port', '0', '--json'];
  const server = spawn(process.execPath, ['dist/cli.js', ...command], {
    cwd: root,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const exited = once(server, 'exit');
  try {
    let output = '';
    for await (const chunk of server.stdout.iterator({ destroyOnReturn: false })) {
      output += chunk;
      if (/}\n$/.test(output)) break;
    }
    await assertCasesPass(t, ['--url', /amqp:\/\/127\.0\.0\.1:\d+/.exec(output)[0]]);
  } finally {
    server.kill();
    await exited;
  }
});
