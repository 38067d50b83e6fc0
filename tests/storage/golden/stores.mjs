// The golden stores that make.mjs writes. The folder `v1` is older, and holds other things.
import { readdirSync, readFileSync } from 'node:fs';

/**
 * A `sectorSize` of 4,096 is that of a folder, and 0 is that of every other storage that Leveret comes with.
 * `parity` is that of the last segment's number, on which the numbers that a migration gives out depend.
 * With `hasLeftover`, the crash came before a segment that compaction had emptied was removed.
 */
export const STORES = [
  { version: 1, ending: 'closed', sectorSize: 0, parity: 0 },
  { version: 1, ending: 'crashed', sectorSize: 0, parity: 1, hasLeftover: true },
  { version: 1, ending: 'torn', sectorSize: 4096, parity: 0 },
  { version: 1, ending: 'half-opened', sectorSize: 4096, parity: 1 },
  { version: 2, ending: 'closed', sectorSize: 4096 },
  { version: 2, ending: 'crashed', sectorSize: 0 },
  { version: 2, ending: 'torn', sectorSize: 4096 },
].map((store) => ({ name: `v${store.version}-${store.ending}`, ...store }));

export const V1_STORES = STORES.filter(({ version }) => version === 1);

/** Those that a storage whose writes are all or nothing can be left with. */
export const UNTORN_V1_STORES = V1_STORES.filter(({ sectorSize }) => sectorSize === 0);

/** The segment in which format 1 keeps a copy of its last batch while it opens. */
export const SPARE = 2 ** 32 - 1;

export const folderOf = ({ name }) => new URL(`${name}/`, import.meta.url);

/** A list of `[id, bytes]`, by rising id. */
export function segmentsOf(store) {
  const names = readdirSync(folderOf(store)).sort();
  return names.map((name) => [Number.parseInt(name, 10), readFileSync(new URL(name, folderOf(store)))]);
}

/** The segments as JSON can carry them to a browser or a worker. */
export const portableSegmentsOf = (store) => segmentsOf(store).map(([id, bytes]) => [id, bytes.toString('base64')]);
