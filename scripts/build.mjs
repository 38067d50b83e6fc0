// node scripts/build.mjs [native] [wasm] [js] [types]
// Builds those parts into dist/, or all of them, and first installs what they need.
import { bundle } from './build/js.mjs';
import { buildNative, buildWasm } from './build/rust.mjs';
import { installPackages, npx } from './build/tools.mjs';

const PARTS = { native: buildNative, wasm: buildWasm, js: bundle, types: () => npx('tsc') };

const asked = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = asked.find((part) => !Object.hasOwn(PARTS, part));
if (unknown) throw new Error(`There is no part '${unknown}'. The parts are ${Object.keys(PARTS).join(', ')}.`);

installPackages();
for (const part of asked) await PARTS[part]();
