// The package does not export the class, so it is bundled from its source.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { root } from '../support/program.mjs';

const options = { bundle: true, write: false, platform: 'node', external: ['pg', 'ws'] };
const [{ text }] = buildSync({ ...options, entryPoints: [join(root, 'js/src/broker/locations.ts')] }).outputFiles;
const bundled = {};
new Function('module', 'require', '__dirname', text)(bundled, createRequire(import.meta.url), join(root, 'dist'));

export const { requireLocation, requireStorage: storageAt } = bundled.exports;
