import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Scheme } from '../broker/locations';
import { FileStorage } from './file-storage';
import { PostgresStorage } from './postgres-storage';
import { parsePostgresUrl } from './postgres-url';

const postgres: Scheme = {
  form: 'postgres://HOST/DATABASE',
  parse(rest, query) {
    const address = parsePostgresUrl(rest, query);
    return { key: address.key, storage: () => new PostgresStorage(address) };
  },
};

/** The durable locations that Node has. */
export const schemes: Record<string, Scheme> = {
  file: {
    form: 'file:PATH',
    parse(rest) {
      if (rest === '') throw new TypeError("Expected a folder after 'file:', as in 'file:./data'");
      const folder = realPath(rest.startsWith('//') ? fileURLToPath(`file:${rest}`) : resolve(rest));
      return { key: `file:${folder}`, storage: () => new FileStorage(folder) };
    },
  },
  postgres,
  postgresql: postgres,
};

/** Gives the part of the path that exists the system's spelling, in links and letter case, so that a folder has one name. */
function realPath(path: string): string {
  return existsSync(path) || dirname(path) === path
    ? realpathSync.native(path)
    : join(realPath(dirname(path)), basename(path));
}
