import type { Buffer } from 'node:buffer';
import type { Binding, Engine } from './engine';

/** The class that wasm-bindgen generates from `bindings-wasm`. */
interface RawEngine extends Pick<Engine, 'turn' | 'poll' | 'request'> {
  input(link: number, length: number): number;
  outputLength(link: number): number;
  output(link: number): number;
  consumeOutput(link: number): void;
}

/** wasm-bindgen's glue, wrapped by the build so that each call gives a fresh copy. */
export type Glue = () => {
  initSync(options: { module: WebAssembly.Module }): { memory: WebAssembly.Memory };
  Engine: new (options: Uint8Array) => RawEngine;
};

/** Each broker has its own instance, so a trap stops only that broker, and closing it gives its memory back. */
export function wasmBinding(module: WebAssembly.Module, glue: Glue): Binding {
  return {
    name: 'wasm',
    create(options) {
      const instance = glue();
      const { memory } = instance.initSync({ module });
      return new WasmEngine(new instance.Engine(options), memory);
    },
  };
}

class WasmEngine implements Engine {
  private buffer: ArrayBuffer;
  private bytes: Uint8Array;

  constructor(
    private readonly raw: RawEngine,
    private readonly memory: WebAssembly.Memory,
  ) {
    this.buffer = this.memory.buffer;
    this.bytes = new Uint8Array(this.buffer);
  }

  write(link: number, bytes: Uint8Array, length: number): void {
    const address = this.raw.input(link, length);
    if (address === 0) throw new Error('no such link');
    this.refresh();
    this.bytes.set(new Uint8Array(bytes.buffer, bytes.byteOffset, length), address);
  }

  turn(monotonic: number, wall: number): number {
    return this.raw.turn(monotonic, wall);
  }

  poll(): number {
    return this.raw.poll();
  }

  read(link: number, into: Buffer, offset: number): number {
    const length = this.raw.outputLength(link);
    if (offset + length > into.length) return length;
    this.refresh();
    into.set(new Uint8Array(this.buffer, this.raw.output(link), length), offset);
    this.raw.consumeOutput(link);
    return length;
  }

  request(monotonic: number, wall: number): void {
    this.raw.request(monotonic, wall);
  }

  /** The whole instance goes with the last reference to it. */
  free(): void {}

  /** Growing the memory detaches its buffer. */
  private refresh(): void {
    if (this.bytes.length > 0) return;
    this.buffer = this.memory.buffer;
    this.bytes = new Uint8Array(this.buffer);
  }
}
