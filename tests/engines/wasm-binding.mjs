// Runs the wasm-bindgen-test tests of bindings-wasm under Node.
import { join } from 'node:path';
import { run, WASM_TARGET, wasmTools } from '../../scripts/build/tools.mjs';

run('cargo', ['test', '--locked', '-p', 'leveret-wasm', '--target', WASM_TARGET, '--test', 'binding'], {
  CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER: join(wasmTools(), 'wasm-bindgen-test-runner'),
});
