import { createRequire } from 'node:module';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { root } from './program.mjs';

/** The exports of a file of js/src that the package does not export, bundled from its source. */
export function loadSource(path) {
  const options = { bundle: true, write: false, platform: 'node', external: ['pg', 'ws'] };
  const [{ text }] = buildSync({ ...options, entryPoints: [join(root, 'js/src', path)] }).outputFiles;
  const bundled = {};
  new Function('module', 'require', '__dirname', text)(bundled, createRequire(import.meta.url), join(root, 'dist'));
  return bundled.exports;
}
