// KILLS sets how many times the process is killed, and SEED the moments.
import assert from 'node:assert/strict';
import { cpSync, existsSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { Ledger } from './load.mjs';
import { otherEngine, Store } from './store.mjs';

const kills = Number(process.env.KILLS ?? 20);
const seed = Number(process.env.SEED ?? 1);

test(`${kills} SIGKILLs under load lose nothing that was confirmed (SEED=${seed})`, async (t) => {
  let state = seed;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const [{ folder }, { folder: copy }] = [new Store(t), new Store(t)];
  const ledger = new Ledger();
  let checked = 0;
  for (let round = 0; round < kills; round++) {
    const engine = below(2) ? 'native' : 'wasm';
    // Every fifth is killed around its recovery.
    await ledger.runAndKill({ folder, engine, confirms: round % 5 === 4 ? 0 : 1 + below(2000), delay: below(25) });
    // The next process must find the folder as the kill left it.
    if (existsSync(copy)) rmSync(copy, { recursive: true });
    cpSync(folder, copy, { recursive: true });
    const { owed, lost } = await ledger.audit(copy, otherEngine(engine));
    assert.equal(lost, 0, `round ${round} lost ${lost} of ${owed}`);
    checked += owed;
  }
  assert.ok(checked > kills * 100);
  t.diagnostic(`${ledger.total} messages were confirmed, and ${checked} looked for`);
});
