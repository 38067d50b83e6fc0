import { firstDiff } from '../conformance/observation.mjs';

/**
 * Judges a sequence on which Leveret departed from the recording, by running it on RabbitMQ again.
 * - `varies`: RabbitMQ also did, from start to end, what Leveret does.
 * - `differs`: every new run agrees up to a step where Leveret does otherwise. `sequence` ends with that step.
 * - `undecided`: the new runs disagree among themselves by then, and Leveret matches none.
 */
export async function judge(recording, { reference, play, reruns }) {
  const runs = [];
  let failure;
  for (let i = 0; i < reruns; i++) {
    const run = await reference.record(recording);
    if (!run) return { verdict: 'undecided', report: 'RabbitMQ could not play the sequence again' };
    failure = await play(run);
    if (failure.ok) return { verdict: 'varies' };
    runs.push(run);
  }
  const beginnings = runs.map(({ steps }) => steps.slice(0, failure.index + 1));
  if (beginnings.some((steps) => firstDiff(beginnings[0], steps)))
    return { verdict: 'undecided', report: failure.report };
  return { verdict: 'differs', report: failure.report, sequence: { ...recording, steps: beginnings[0] } };
}
