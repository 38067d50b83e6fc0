import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import { locate } from '../support/outside.mjs';
import { runNode } from '../support/program.mjs';

export const npm = process.env.npm_execpath ?? realpathSync(locate('npm'));

/** Packs folders of the checkout as they are, with no build. Gives each one's `tarball` and the `files` in it. */
export function pack(destination, ...folders) {
  const report = runNode([npm, 'pack', '--ignore-scripts', '--json', '--pack-destination', destination, ...folders]);
  return JSON.parse(report).map(({ filename, files }) => ({
    tarball: join(destination, filename),
    files: files.map((file) => file.path),
  }));
}
