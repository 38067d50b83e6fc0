// The package does not export the class, so it is bundled from its source.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { root } from '../support/program.mjs';

const entryPoints = [join(root, 'js/src/node/file-storage.ts')];
const [{ text }] = buildSync({ entryPoints, bundle: true, write: false, platform: 'node' }).outputFiles;
const bundled = {};
new Function('module', 'require', '__dirname', text)(bundled, createRequire(import.meta.url), join(root, 'dist'));

export const { FileStorage } = bundled.exports;
