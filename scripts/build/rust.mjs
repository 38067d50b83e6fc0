// Builds the two engines.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { npx, output, publish, run, WASM_TARGET, wasmTools } from './tools.mjs';

const LIBRARIES = { darwin: 'libleveret_node.dylib', win32: 'leveret_node.dll' };

const targetFolder = () =>
  JSON.parse(output('cargo', ['metadata', '--format-version=1', '--no-deps'])).target_directory;

export function buildNative() {
  run('cargo', ['build', '--locked', '--release', '-p', 'leveret-node']);
  const library = join(targetFolder(), 'release', LIBRARIES[process.platform] ?? 'libleveret_node.so');
  publish(`leveret.${process.platform}-${process.arch}.node`, readFileSync(library));
}

/** wasm-opt is slow, so its result is kept under the hash of its inputs. */
function optimised(module) {
  const inputs = [module, new URL(import.meta.url)];
  const hash = createHash('sha256').update(Buffer.concat(inputs.map((file) => readFileSync(file))));
  const result = `${module}.${hash.digest('hex').slice(0, 16)}`;
  if (existsSync(result)) return result;
  const features = ['bulk-memory', 'nontrapping-float-to-int', 'simd', 'reference-types', 'multivalue'];
  // Small functions, with those that are alike side by side, compress about 15% better.
  const passes = [
    '-O2',
    '--one-caller-inline-max-function-size=20',
    '--reorder-functions-by-name',
    '--zero-filled-memory',
    '--strip-producers',
  ];
  npx('wasm-opt', ...passes, ...features.map((name) => `--enable-${name}`), module, '-o', result);
  return result;
}

/** A panic's place in a dependency would otherwise name a folder of the machine that built the module. */
function withoutRegistryPaths() {
  const { packages } = JSON.parse(
    output('cargo', ['metadata', '--locked', '--format-version=1', `--filter-platform=${WASM_TARGET}`]),
  );
  const registry = dirname(dirname(packages.find(({ name }) => name === 'slab').manifest_path));
  return [`--config=target.${WASM_TARGET}.rustflags=${JSON.stringify([`--remap-path-prefix=${registry}=`])}`];
}

export function buildWasm() {
  const tools = wasmTools();
  run('cargo', [
    'rustc',
    // Cargo skips link-time optimisation when it also builds the rlib, which only the tests need.
    '--crate-type=cdylib',
    '--locked',
    '--profile',
    'wasm',
    '-p',
    'leveret-wasm',
    '--target',
    WASM_TARGET,
    ...withoutRegistryPaths(),
  ]);
  const folder = join(targetFolder(), WASM_TARGET, 'wasm');
  const flags = ['--target=no-modules', '--no-typescript', '--omit-default-module-path'];
  run(join(tools, 'wasm-bindgen'), [...flags, '--out-dir', folder, join(folder, 'leveret_wasm.wasm')]);
  publish('leveret.wasm', readFileSync(optimised(join(folder, 'leveret_wasm_bg.wasm'))));
  // The glue holds one instance in its variables. As a function, it gives each broker its own.
  const glue = readFileSync(join(folder, 'leveret_wasm.js'), 'utf8');
  publish('wasm-glue.js', `'use strict';\nmodule.exports = () => {\n${glue}\nreturn wasm_bindgen;\n};\n`);
}
