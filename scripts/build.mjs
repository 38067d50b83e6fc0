// node scripts/build.mjs [native] [wasm] [js] [web] [types] [licenses]
// Builds those parts into dist/, or all of them, and first installs what they need.
import { bundle } from './build/js.mjs';
import { gatherLicenses } from './build/licenses.mjs';
import { buildNative, buildWasm } from './build/rust.mjs';
import { installPackages } from './build/tools.mjs';
import { buildTypes } from './build/types.mjs';
import { bundleWeb } from './build/web.mjs';
import { runParts } from './parts.mjs';

installPackages();
await runParts({
  native: buildNative,
  wasm: buildWasm,
  js: bundle,
  web: bundleWeb,
  types: buildTypes,
  licenses: gatherLicenses,
});
