// node scripts/build.mjs [native] [wasm] [js] [web] [types]
// Builds those parts into dist/, or all of them, and first installs what they need.
import { bundle } from './build/js.mjs';
import { buildNative, buildWasm } from './build/rust.mjs';
import { installPackages, npx } from './build/tools.mjs';
import { bundleWeb } from './build/web.mjs';
import { runParts } from './parts.mjs';

installPackages();
await runParts({ native: buildNative, wasm: buildWasm, js: bundle, web: bundleWeb, types: () => npx('tsc') });
