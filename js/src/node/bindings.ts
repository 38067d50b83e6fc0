// Loads the engine from the files that the build puts beside this bundle.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Binding, EngineName } from '../host/engine';
import { type Glue, wasmBinding } from '../host/wasm';
import { nativeBinding } from './native';

let native: Binding | Error | undefined;
let wasm: Binding | undefined;

/** Native where it loads and otherwise wasm, unless one is asked for. */
export async function loadBinding(name?: EngineName): Promise<Binding> {
  if (name !== 'wasm') {
    native ??= loadNative();
    if (!(native instanceof Error)) return native;
    if (name === 'native') throw native;
  }
  wasm ??= loadWasm();
  return wasm;
}

function loadNative(): Binding | Error {
  const target = `${process.platform}-${process.arch}`;
  try {
    return nativeBinding(require(join(__dirname, `leveret.${target}.node`)));
  } catch (cause) {
    const reason = String((cause as Error).message).split('\n')[0];
    return new Error(`The native engine cannot load on ${target} (${reason}). Use engine: 'wasm'.`, { cause });
  }
}

function loadWasm(): Binding {
  const glue: Glue = require(join(__dirname, 'wasm-glue.js'));
  return wasmBinding(new WebAssembly.Module(readFileSync(join(__dirname, 'leveret.wasm'))), glue);
}
