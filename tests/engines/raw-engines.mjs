// The two built bindings behind the same calls, with no host or client in between.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const { encodeTable, decodeFields } = require('../../node_modules/amqplib/lib/codec.js');
const CONTROL = 2 ** 24 - 2;

function encode(table) {
  const bytes = Buffer.alloc(4096);
  return bytes.subarray(4, encodeTable(bytes, table, 0));
}

/** The bytes of an engine's reply to a request, and what they say. */
export function ask(engine, request, ...times) {
  engine.write(CONTROL, encode(request));
  engine.raw.request(...times);
  const bytes = engine.read(CONTROL);
  return { bytes, ...decodeFields(bytes) };
}

export function nativeEngine(options) {
  const addon = require(`../../dist/leveret.${process.platform}-${process.arch}.node`);
  // Each call goes through the owner, because the engine is freed when that is collected.
  const owner = new addon.Engine(encode(options));
  return {
    raw: {
      turn: (...times) => addon.turn(owner.handle, ...times),
      poll: () => addon.poll(owner.handle),
      request: (...args) => addon.request(owner.handle, ...args),
    },
    write: (link, bytes) => addon.write(owner.handle, link, bytes, bytes.length),
    read(link) {
      // With no room, it only tells the length.
      const bytes = Buffer.alloc(addon.read(owner.handle, link, Buffer.alloc(1), 1));
      addon.read(owner.handle, link, bytes, 0);
      return bytes;
    },
  };
}

let module;

export function wasmEngine(options) {
  module ??= new WebAssembly.Module(readFileSync(new URL('../../dist/leveret.wasm', import.meta.url)));
  const glue = require('../../dist/wasm-glue.js')();
  const raw = glue.initSync({ module });
  glue.create(encode(options));
  const view = (address, length) => new Uint8Array(raw.memory.buffer, address, length);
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
