import assert from 'node:assert/strict';
import { readCases } from '../conformance/case-files.mjs';
import { runChild } from '../support/program.mjs';

const isTimed = ({ steps }) => steps.some(({ op }) => op === 'wait');
const literal = (text) => text.replace(/[^\w/-]/g, '\\$&');

/** Runs every recorded case, many at once. `target` holds the runner's arguments that name the broker. */
export async function assertCasesPass(context, target, under) {
  async function failuresAmong(cases, jobs) {
    const only = `^(${cases.map(({ name }) => literal(name)).join('|')})$`;
    const args = ['tests/conformance/run.mjs', '--jobs', `${jobs}`, '--timeout', '60000', '--only', only, ...target];
    const { lines, stderr } = await runChild(args, 300_000, under);
    const failed = cases.filter(({ name }) => lines.some((line) => line.startsWith(`FAIL ${name}:`)));
    const report = `${lines.join('\n')}\n${stderr}`;
    assert.equal(lines.at(-1), `${cases.length - failed.length} passed, ${failed.length} failed`, report);
    return { failed, report };
  }

  const first = await failuresAmong(readCases(), 30);
  assert.ok(first.failed.every(isTimed), first.report);
  if (first.failed.length === 0) return;
  // Load can stretch real time past a TTL, so a case that waits gets one more run, alone.
  context.diagnostic(`Run again: ${first.failed.map(({ name }) => name).join(', ')}`);
  const second = await failuresAmong(first.failed, 1);
  assert.equal(second.failed.length, 0, second.report);
}
