// The two built bindings behind the same calls, with no host or client in between.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

export function nativeEngine(options) {
  const { Engine } = require(`../../dist/leveret.${process.platform}-${process.arch}.node`);
  const raw = new Engine(options);
  return {
    raw,
    write: (link, bytes) => raw.write(link, bytes, bytes.length),
    read(link) {
      const bytes = Buffer.alloc(raw.outputLength(link));
      raw.read(link, bytes, 0);
      return bytes;
    },
  };
}

let module;

export function wasmEngine(options) {
  module ??= new WebAssembly.Module(readFileSync(new URL('../../dist/leveret.wasm', import.meta.url)));
  const glue = require('../../dist/wasm-glue.js')();
  glue.initSync({ module });
  const raw = new glue.Engine(options);
  const view = (address, length) => new Uint8Array(raw.memory().buffer, address, length);
  return {
    raw,
    write: (link, bytes) => view(raw.input(link, bytes.length), bytes.length).set(bytes),
    read(link) {
      const bytes = Buffer.from(view(raw.output(link), raw.outputLength(link)));
      raw.consumeOutput(link);
      return bytes;
    },
  };
}
