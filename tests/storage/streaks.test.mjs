// Quick syncs in a row go to the addon's own thread. Time stands still here, so that every sync counts as quick.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { needs } from '../support/outside.mjs';
import { runProgram } from '../support/program.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { numberOf, range, Store } from './store.mjs';

async function publishOneByOne({ locations, count }) {
  performance.now = () => 1;
  const { Broker } = await import('leveret');
  const { numbered, persist } = await import('./tests/storage/store.mjs');
  const outcomes = locations.map(async (location) => {
    const broker = await Broker.open(location);
    const channel = await (await broker.connect()).on('error', () => {}).createConfirmChannel();
    const failure = new Promise((resolve) => broker.on('error', resolve));
    await channel.assertQueue('jobs');
    let confirmed = 0;
    try {
      for (; confirmed < count; confirmed++) await persist(channel, 'jobs', [numbered(confirmed)]);
      return { confirmed };
    } catch {
      return { confirmed, code: (await failure).cause.code };
    }
  });
  console.log(JSON.stringify(await Promise.all(outcomes)));
}

async function traced(t, stores, count, ...options) {
  const trace = join(scratchFolder(t), 'trace');
  const strace = ['strace', '-f', '-Y', '-qq', '-o', trace, '-e', 'trace=fdatasync', ...options];
  const locations = stores.map(({ location }) => location);
  const { lines, stderr } = await runProgram(publishOneByOne, { locations, count }, strace);
  assert.equal(lines.length, 1, stderr);
  return { outcomes: JSON.parse(lines[0]), syncs: readFileSync(trace, 'utf8').match(/.*fdatasync\(.*/g) };
}

describe('a streak of syncs', availableParallelism() > 1 ? needs('strace') : { skip: 'there is one core' }, () => {
  test('has a sync for each confirm, also when two brokers share the thread', async (t) => {
    const stores = [new Store(t), new Store(t)];
    const { outcomes, syncs } = await traced(t, stores, 100);
    assert.deepEqual(outcomes, [{ confirmed: 100 }, { confirmed: 100 }]);
    assert.ok(syncs.length >= 200 && syncs.some((line) => line.includes('<leveret-sync>')), syncs.join('\n'));
    for (const store of stores) assert.deepEqual((await store.peek()).map(numberOf), range(100));
  });

  test('ends at a failed one, which confirms nothing', async (t) => {
    // strace counts calls by thread, and no other thread gets this far.
    const { outcomes, syncs } = await traced(t, [new Store(t)], 100, '-e', 'inject=fdatasync:error=ENOSPC:when=40');
    assert.match(syncs.at(-1), /<leveret-sync>.*INJECTED/);
    assert.equal(outcomes[0].code, 'ENOSPC');
    assert.ok(outcomes[0].confirmed >= 39 && outcomes[0].confirmed < syncs.length, JSON.stringify(outcomes));
  });
});
