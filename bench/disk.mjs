// Where the durable workloads keep their data.
import { existsSync, mkdtempSync, readdirSync, rmSync, statfsSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

/** Linux's numbers for tmpfs and ramfs, where a sync costs nothing. */
const IN_MEMORY = [0x01021994, 0x858458f6];

/** Points TMPDIR at a real disk. Leveret's folders and the RabbitMQ that the benchmark starts both follow it. */
export function chooseDisk(asked) {
  const places = asked === undefined ? [tmpdir(), '/var/tmp'] : [resolve(asked)];
  const place = places.find((path) => existsSync(path) && !IN_MEMORY.includes(statfsSync(path).type));
  if (!place) throw new Error(`${places.join(' or ')} is missing or in memory. Name a folder on a disk with --dir.`);
  process.env.TMPDIR = place;
  console.error(`Data goes to ${place}`);
}

/** Lends `use` an empty folder, which is removed afterwards, or on Ctrl-C. */
export async function withFolder(use) {
  const folder = mkdtempSync(join(tmpdir(), 'leveret-bench-'));
  const remove = () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  // Another listener has a server to stop first, and exits when it has.
  const interrupt = () => process.listenerCount('SIGINT') === 1 && process.exit(130);
  process.on('exit', remove).prependListener('SIGINT', interrupt);
  try {
    return await use(folder);
  } finally {
    process.off('exit', remove).off('SIGINT', interrupt);
    remove();
  }
}

/** A running broker may remove a file meanwhile. */
export function folderSize(folder) {
  const size = (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(folder).reduce((sum, name) => sum + size(name), 0);
}
