#!/usr/bin/env node
// Replays or records the cases. They run in a child process, so a broker that spins or crashes fails one case.
import { fork } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { formatFile, readCaseFiles } from './case-files.mjs';

const USAGE = `usage: node run.mjs (--url amqp://... | --module FILE) [options]
  --cases DIR      folder of case files (default: cases beside this script)
  --only PATTERN   run the cases whose name matches this regular expression
  --record         write what the broker does into the case files
  --jobs N         cases run at once (default 6)
  --timeout MS     limit for one case (default 20000)`;

function readOptions() {
  const text = { type: 'string' };
  const flag = { type: 'boolean' };
  const { values } = parseArgs({
    options: { url: text, module: text, cases: text, only: text, jobs: text, timeout: text, record: flag },
  });
  const options = { ...values, jobs: Number(values.jobs ?? 6), timeout: Number(values.timeout ?? 20000) };
  if (!options.url === !options.module) throw new Error('give either --url or --module');
  if (!(options.jobs >= 1 && options.timeout >= 1)) throw new Error('--jobs and --timeout take positive numbers');
  return { ...options, only: new RegExp(values.only ?? '') };
}

class Worker {
  #child;
  #waiting = new Map();

  constructor(options) {
    this.options = options;
  }

  run(testCase) {
    this.#child ??= this.#start();
    const child = this.#child;
    return new Promise((done) => {
      const timer = setTimeout(
        () => this.stop('the broker blocked the process or never closed'),
        this.options.timeout + 5000,
      );
      this.#waiting.set(testCase.name, (outcome) => {
        clearTimeout(timer);
        this.#waiting.delete(testCase.name);
        done(outcome);
      });
      child.send(testCase, () => {});
    });
  }

  stop(report) {
    this.#child?.removeAllListeners().kill('SIGKILL');
    this.#child = undefined;
    for (const finish of [...this.#waiting.values()]) finish({ ok: false, died: true, report });
  }

  #start() {
    return fork(fileURLToPath(new URL('run-child.mjs', import.meta.url)), [JSON.stringify(this.options)])
      .on('message', ({ name, outcome }) => this.#waiting.get(name)?.(outcome))
      .on('exit', (code, signal) => this.stop(`the process ended (${signal ?? code})`));
  }
}

async function main(options) {
  const files = readCaseFiles(options.cases);
  const cases = files.flatMap((file) => file.data.cases).filter((c) => options.only.test(c.name));
  if (!cases.length) throw new Error('no case matches');
  if (new Set(cases.map((c) => c.name)).size < cases.length) throw new Error('two cases share a name');

  const worker = new Worker(options);
  const outcomes = new Map();
  const timed = (c) => c.steps.some((step) => step.op === 'wait');
  // Timed cases mostly sleep. They go last, where the other cases cannot slow their steps.
  for (const todo of [cases.filter((c) => !timed(c)), cases.filter(timed)]) {
    const lane = async () => {
      for (let c = todo.shift(); c; c = todo.shift()) outcomes.set(c, await worker.run(c));
    };
    await Promise.all(Array.from({ length: options.jobs }, lane));
  }
  // A dead process takes innocent cases with it, and load on a TCP broker can stretch real time past a TTL.
  for (const c of cases) {
    const { ok, died } = outcomes.get(c);
    if (ok || options.jobs === 1 || !(died || (options.url && timed(c)))) continue;
    outcomes.set(c, await worker.run(c));
    if (outcomes.get(c).ok) console.log(`note ${c.name} passed on a second run, alone`);
  }
  worker.stop();

  const failed = cases.filter((c) => !outcomes.get(c).ok);
  for (const c of failed) console.log(`FAIL ${c.name}: ${c.about}\n${outcomes.get(c).report.replace(/^/gm, '  ')}\n`);
  if (options.record) {
    for (const { path, data } of files) {
      const recorded = data.cases.filter((c) => outcomes.get(c)?.ok);
      for (const c of recorded) c.steps = outcomes.get(c).steps;
      if (recorded.length) writeFileSync(path, formatFile(data));
    }
  }
  console.log(`${cases.length - failed.length} passed, ${failed.length} failed`);
  process.exitCode = failed.length ? 1 : 0;
}

try {
  await main(readOptions());
} catch (error) {
  console.error(`${error.message}\n${USAGE}`);
  process.exitCode = 2;
}
