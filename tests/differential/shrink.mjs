import { mapInLanes } from './lanes.mjs';
import { judge } from './verdict.mjs';

/** Removes steps from a sequence on which Leveret differs, for as long as it still differs. */
export async function shrink(sequence, { jobs, ...judging }) {
  const without = async (indexes, reruns) => {
    const steps = sequence.steps.filter((_, index) => !indexes.includes(index));
    return (await judge({ ...sequence, steps }, { ...judging, reruns })).sequence;
  };
  const all = [...sequence.steps.keys()];
  const tried = await mapInLanes(all, jobs, (index) => without([index], 1));
  const needless = all.filter((index) => tried[index]).reverse();
  // Steps that can go one by one may not all go together, and a removal can bring in a race; hence all the reruns.
  for (let count = needless.length; count > 1; count = Math.ceil(count / 2)) {
    const smaller = await without(needless.slice(0, count), judging.reruns);
    if (smaller) return shrink(smaller, { jobs, ...judging });
  }
  for (const index of needless) {
    const smaller = await without([index], judging.reruns);
    if (smaller) return shrink(smaller, { jobs, ...judging });
  }
  return sequence;
}
