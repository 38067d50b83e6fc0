import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { describe, it } from 'node:test';
import { promisify } from 'node:util';
import { needs } from '../support/outside.mjs';
import { root } from '../support/program.mjs';
import { scratchFolder } from '../support/scratch.mjs';

const RUNTIMES = { deno: ['run', '--allow-all', '--no-lock'], bun: ['run', '--no-install'] };
const env = { ...process.env, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };

for (const [program, flags] of Object.entries(RUNTIMES)) {
  describe(program, needs(program), () => {
    it('runs both engines in memory and on file:, and finds a message again in a new process', async (t) => {
      const folder = scratchFolder(t);
      async function run(engine) {
        const args = [...flags, 'tests/browser/other-runtime.mjs', folder, engine];
        return (await promisify(execFile)(program, args, { cwd: root, env, timeout: 120_000 })).stdout;
      }
      assert.equal(await run('native'), 'from native\nfrom native\n');
      assert.equal(await run('wasm'), 'from wasm\nfrom native\n');
    });
  });
}
