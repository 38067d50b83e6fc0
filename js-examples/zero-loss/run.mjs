// Producer, broker and consumer are each killed at their worst moment, and every order is still shipped once.
// It needs better-sqlite3's addon: npm rebuild better-sqlite3
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const folder = mkdtempSync(join(tmpdir(), 'leveret-example-'));
const start = (name, ...args) => fork(new URL(`${name}.mjs`, import.meta.url), args);

async function withBroker(steps) {
  const broker = start('broker', folder);
  const [url] = await once(broker, 'message');
  await steps((name, ...args) => once(start(name, url, folder, ...args), 'exit'));
  broker.kill('SIGKILL');
  await once(broker, 'exit');
}

await withBroker(async (run) => {
  await run('shop', 'crash');
  await run('shop');
  console.log('broker: dies before it has delivered anything');
});
await withBroker(async (run) => {
  await run('warehouse', 'crash');
  await run('warehouse');
});
rmSync(folder, { recursive: true });
