// Loads the engine from the files that the build puts beside this bundle.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Binding, EngineName } from '../host/engine';
import { type Glue, wasmBinding } from '../host/wasm';
import { type Addon, nativeBinding } from './native';

let addon: Addon | Error | undefined;
let native: Binding | undefined;
let wasm: Binding | undefined;

/** Native where it loads and otherwise wasm, unless one is asked for. */
export async function loadBinding(name?: EngineName): Promise<Binding> {
  const loaded = name === 'wasm' ? undefined : loadAddon();
  if (loaded && !(loaded instanceof Error)) {
    native ??= nativeBinding(loaded);
    return native;
  }
  if (name === 'native') throw loaded;
  wasm ??= loadWasm();
  return wasm;
}

export function loadAddon(): Addon | Error {
  const target = `${process.platform}-${process.arch}`;
  try {
    addon ??= require(join(__dirname, `leveret.${target}.node`)) as Addon;
  } catch (cause) {
    const reason = String((cause as Error).message).split('\n')[0];
    addon = new Error(`The native engine cannot load on ${target} (${reason}). Use engine: 'wasm'.`, { cause });
  }
  return addon;
}

function loadWasm(): Binding {
  const glue: Glue = require(join(__dirname, 'wasm-glue.js'));
  return wasmBinding(new WebAssembly.Module(readFileSync(join(__dirname, 'leveret.wasm'))), glue);
}
