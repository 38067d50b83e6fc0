import assert from 'node:assert/strict';
import { it } from 'node:test';
import { runChild } from '../support/program.mjs';

it("the types take amqplib's connections and pg's pools", async () => {
  const flags = '--ignoreConfig --strict --noEmit --skipLibCheck --target es2022 --types node --module nodenext';
  const args = ['node_modules/typescript/bin/tsc', ...flags.split(' '), 'tests/reliable/types.mts'];
  const { code, lines } = await runChild(args, 120_000);
  assert.equal(code, 0, lines.join('\n'));
});
