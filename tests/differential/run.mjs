#!/usr/bin/env node
// Compares Leveret with RabbitMQ on random sequences. README.md explains the options and the verdicts.
import { parseArgs } from 'node:util';
import { formatFile } from '../conformance/case-files.mjs';
import { mapInLanes } from './lanes.mjs';
import { Recordings } from './recordings.mjs';
import { Reference } from './reference.mjs';
import { shrink } from './shrink.mjs';
import { judge } from './verdict.mjs';

function parseSeeds(text) {
  if (!/^\d+(-\d+)?(,\d+(-\d+)?)*$/.test(text)) throw new Error('--seeds takes numbers and ranges, such as 1-50,77');
  return text.split(',').flatMap((range) => {
    const [first, last = first] = range.split('-').map(Number);
    if (last < first) throw new Error(`the range ${range} is empty`);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });
}

function readOptions() {
  const text = (fallback) => ({ type: 'string', default: fallback });
  const flag = { type: 'boolean' };
  const { values } = parseArgs({
    options: {
      url: text(),
      port: text('5782'),
      seeds: text('1-2000'),
      engine: text(),
      reruns: text('3'),
      jobs: text('16'),
      cache: text(),
      'record-only': flag,
      'self-check': flag,
      shrink: flag,
      print: flag,
    },
  });
  const [port, reruns, jobs] = [values.port, values.reruns, values.jobs].map(Number);
  if (!(port >= 1 && jobs >= 1 && reruns >= 0)) throw new Error('--port, --jobs and --reruns take numbers');
  if (values.shrink && !reruns) throw new Error('--shrink needs at least one rerun');
  return { ...values, port, reruns, jobs, seeds: parseSeeds(values.seeds) };
}

const printCases = (cases) => console.log(formatFile({ recordedFrom: 'RabbitMQ 4.2.5', cases }));
const printFinding = (label, seed, report = '') => console.log(`${label} seed ${seed}\n${report.replace(/^/gm, '  ')}`);

async function recordMissing({ seeds, jobs }, recordings, reference) {
  const missing = seeds.filter((seed) => !recordings.has(seed));
  if (missing.length) console.error(`recording ${missing.length} sequences into ${recordings.folder}`);
  await mapInLanes(missing, jobs, async (seed) => recordings.write(seed, await reference.generate(seed)));
}

async function selfCheck({ seeds, jobs }, recordings, reference) {
  const repeated = await mapInLanes(seeds, jobs, async (seed) => {
    const { ok, report } = await reference.replay(recordings.read(seed));
    if (!ok) printFinding('VARIES', seed, report);
    return ok;
  });
  const count = repeated.filter(Boolean).length;
  console.log(`RabbitMQ repeated its recording in ${count} of ${seeds.length} sequences`);
  return count === seeds.length;
}

async function compare(options, recordings, reference) {
  const { seeds, jobs, reruns, engine } = options;
  // Loaded late, so that recording works without a build.
  const { runOnLeveret } = await import('../conformance/on-leveret.mjs');
  const play = (sequence) => runOnLeveret(sequence, { engine });
  const judging = { reference, play, reruns };
  const findings = await mapInLanes(seeds, jobs, async (seed) => {
    const recording = recordings.read(seed);
    const { ok, report } = await play(recording);
    if (ok) return { verdict: 'agrees' };
    const finding = reruns ? await judge(recording, judging) : { verdict: 'undecided' };
    printFinding(finding.verdict.toUpperCase(), seed, finding.report ?? report);
    return finding;
  });
  const having = (verdict) => findings.filter((finding) => finding.verdict === verdict);
  if (options.shrink) {
    for (const { sequence } of having('differs')) printCases([await shrink(sequence, { ...judging, jobs })]);
  }
  const [agree, vary, differ, undecided] = ['agrees', 'varies', 'differs', 'undecided'].map((v) => having(v).length);
  console.log(
    `${seeds.length} sequences: ${agree} agree with the recording, ${vary} with another run of RabbitMQ, ` +
      `${differ} differ, ${undecided} undecided`,
  );
  return differ + undecided === 0;
}

async function main(options) {
  const recordings = new Recordings(options.cache);
  const reference = new Reference(options);
  process.once('SIGINT', () => reference.close().finally(() => process.exit(130)));
  try {
    await recordMissing(options, recordings, reference);
    if (options.print) printCases(options.seeds.map((seed) => recordings.read(seed)));
    if (options.print || options['record-only']) return true;
    return await (options['self-check'] ? selfCheck : compare)(options, recordings, reference);
  } finally {
    await reference.close();
  }
}

try {
  process.exitCode = (await main(readOptions())) ? 0 : 1;
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
}
