// What an edge worker has in place of a browser's parts.
import module from '#wasm-module';
import type { Scheme } from '../broker/locations';

export async function loadModule(): Promise<WebAssembly.Module> {
  return module;
}

/** Half of an isolate's 128 MB. */
export function availableMemory(): number {
  return 64 << 20;
}

/** A Durable Object's storage has no name; see `leveret/durable-object`. */
export const schemes: Record<string, Scheme> = {};
