// The routes by which a wide row is timed. Each lends `use` a function from a job to its rates.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { output } from '../../scripts/build/tools.mjs';
import { inOwnProcess, profileName, profiling } from '../cell.mjs';
import { withFolder } from '../disk.mjs';

const PATIENCE = 120_000;

function inNode(module, more) {
  const url = new URL(module, import.meta.url).href;
  return (job) => withFolder((folder) => inOwnProcess(url, { ...job, ...more, folder }, { timeout: PATIENCE }));
}

function inRust(use) {
  const build = ['build', '--locked', '--release', '-p', 'leveret-engine', '--example', 'replay'];
  const artifacts = output('cargo', [...build, '--message-format=json-render-diagnostics']).split('\n');
  const replay = artifacts.map((line) => JSON.parse(line).executable).findLast(Boolean);
  return use(inNode('tape.mjs', { replay, tapes: profiling.folder }));
}

async function profiled(page, job, run) {
  if (!profiling.folder) return run();
  const session = await page.context().newCDPSession(page);
  await session.send('Profiler.enable');
  await session.send('Profiler.start');
  const result = await run();
  mkdirSync(profiling.folder, { recursive: true });
  writeFileSync(
    join(profiling.folder, profileName(job)),
    JSON.stringify((await session.send('Profiler.stop')).profile),
  );
  return result;
}

async function inChromium(use) {
  const { withPages } = await import('../pages.mjs');
  return withPages(new URL('page.mjs', import.meta.url), ({ openPage }) =>
    use(async (job) => {
      const { page, call } = await openPage();
      // The wait also ends, by rejecting, when the time is up.
      const failure = page.waitForEvent('pageerror', { timeout: PATIENCE }).then((error) => Promise.reject(error));
      return Promise.race([failure, profiled(page, job, () => call('measure', job))]).finally(() => page.close());
    }),
  );
}

const onStage = (use) => use(inNode('stages.mjs'));

export const ROUTES = {
  rust: inRust,
  native: onStage,
  wasm: onStage,
  tcp: onStage,
  chromium: inChromium,
  'tcp-amqplib': onStage,
  RabbitMQ: onStage,
};
