import type { Buffer } from 'node:buffer';
import type { Binding, Engine } from '../host/engine';

type WithHandle<Call> = Call extends (...args: infer Args) => infer Result
  ? (handle: number, ...args: Args) => Result
  : never;

interface Owner {
  readonly handle: number;
  free(): void;
}

/** What `bindings-node` exports. */
export type Addon = { [Name in Exclude<keyof Engine, 'free'>]: WithHandle<Engine[Name]> } & {
  Engine: new (options: Uint8Array) => Owner;
  tryLock(fd: number): boolean;
  /** Missing on Windows. */
  startSync?(fd: number): boolean;
  finishSync(): number | null;
};

export function nativeBinding(addon: Addon): Binding {
  const { write, turn, poll, read, request } = addon;

  class NativeEngine implements Engine {
    private handle: number;

    constructor(private readonly owner: Owner) {
      this.handle = owner.handle;
    }

    write(link: number, bytes: Uint8Array, length: number): void {
      write(this.handle, link, bytes, length);
    }

    turn(monotonic: number, wall: number): number {
      return turn(this.handle, monotonic, wall);
    }

    poll(): number {
      return poll(this.handle);
    }

    read(link: number, into: Buffer, offset: number): number {
      return read(this.handle, link, into, offset);
    }

    request(monotonic: number, wall: number): void {
      request(this.handle, monotonic, wall);
    }

    free(): void {
      // The number will go to another engine.
      this.handle = -1;
      this.owner.free();
    }
  }

  return { name: 'native', create: (options) => new NativeEngine(new addon.Engine(options)) };
}
