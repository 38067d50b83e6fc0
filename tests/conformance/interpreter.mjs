// Plays a case against an amqplib-like client. Nothing here imports from Node, so it also runs in a browser.
import { action, firstDiff, keepStableText, observation } from './observation.mjs';
import { Replay } from './replay.mjs';

/** Performs one step and returns it with its observation, in the form that is stored. */
export const recordStep = async (replay, step) => ({ ...action(step), ...keepStableText(await replay.step(step)) });

/**
 * Replays a case, or records it anew when `record` is set.
 * Options: connect, and optionally advance(ms), idle(), toBytes(Uint8Array), quiet (ms), timeout (ms), record.
 * Resolves to { ok: true, steps? } or { ok: false, index, report }, where index is that of the failed step.
 */
export async function runCase(testCase, { record = false, timeout = 20000, ...options }) {
  const replay = new Replay({ ...options, shape: testCase.shape });
  let index = 0;
  const fail = (...lines) => {
    const where = `step ${index + 1}: ${JSON.stringify(action(testCase.steps[index]))}`;
    return { ok: false, index, report: [where, ...lines].join('\n') };
  };
  const show = (v) => (v === undefined ? 'nothing' : JSON.stringify(v));
  const play = async () => {
    const steps = [];
    for (const [i, step] of testCase.steps.entries()) {
      index = i;
      if (record) {
        steps.push(await recordStep(replay, step));
        continue;
      }
      const expected = observation(step);
      const seen = await replay.step(step, expected);
      const diff = firstDiff(expected, seen);
      if (!diff) continue;
      const lines = [`at       ${diff.path}`, `expected ${show(diff.expected)}`, `got      ${show(diff.actual)}`];
      if (seen.error && !diff.path.startsWith('error')) lines.push(`error    ${show(seen.error)}`);
      return fail(...lines);
    }
    return record ? { ok: true, steps } : { ok: true };
  };
  const within = (ms, promise, late) => {
    let timer;
    const timeUp = new Promise((resolve) => {
      timer = setTimeout(() => resolve(late()), ms);
    });
    return Promise.race([promise, timeUp]).finally(() => clearTimeout(timer));
  };
  const played = play().catch((error) => fail(String(error?.message ?? error)));
  const outcome = await within(timeout, played, () => fail(`timed out after ${timeout} ms`));
  await within(3000, replay.end(), () => {});
  return outcome;
}
