// What the shared code needs from Node.
import { AsyncResource } from 'node:async_hooks';
import { Buffer } from 'node:buffer';
import { totalmem } from 'node:os';

export { loadBinding } from './bindings';
export { diagnostics } from './diagnostics';
export { schemes } from './locations';
export { openPipe } from './pipes';
export { elapsed, nextTask, startTimer, wallTime } from './real-time';
export { warn } from './warn';

/** Makes `run` keep the async context that is current now. */
export function bindContext<A = void, B = void, C = void>(run: (a: A, b: B, c: C) => void): (a: A, b: B, c: C) => void {
  const resource = new AsyncResource('Leveret');
  return (a, b, c) => resource.runInAsyncScope(run, undefined, a, b, c);
}

/** What `subarray` constructs, without the argument checks of `Buffer.from`. */
const BufferView: new (memory: ArrayBufferLike, offset: number, length: number) => Buffer = Reflect.get(
  Buffer,
  Symbol.species,
);

export function bufferOver(memory: ArrayBufferLike, offset: number, length: number): Buffer {
  return new BufferView(memory, offset, length);
}

/** Memory of its own, which may hold anything at first. */
export const allocate: (size: number) => Buffer = Buffer.allocUnsafeSlow;

/** The bytes of memory that this process may use, within a container's limit if it has one. */
export function availableMemory(): number {
  return Math.min(totalmem(), process.constrainedMemory?.() || Infinity);
}

const exitHooks = new Set<() => void>();

function runExitHooks(): void {
  for (const hook of exitHooks) hook();
}

/** Marks the listener of every loaded copy of the package, or they would take turns to be last for ever. */
const OURS = Symbol.for('leveret.exit');
Reflect.set(runExitHooks, OURS, true);

/** The program's own `exit` listeners may still publish, so the hooks come after them. */
function stayLast(event: string | symbol, listener: object): void {
  if (event !== 'exit' || OURS in listener) return;
  Promise.resolve().then(() => exitHooks.size > 0 && process.off('exit', runExitHooks).on('exit', runExitHooks));
}

/** Runs `hook` when the process exits by any way but a signal. Returns a function that cancels that. */
export function onExit(hook: () => void): () => void {
  if (exitHooks.size === 0) process.on('exit', runExitHooks).on('newListener', stayLast);
  exitHooks.add(hook);
  return () => {
    if (exitHooks.delete(hook) && exitHooks.size === 0) process.off('exit', runExitHooks).off('newListener', stayLast);
  };
}

export const cryptography = {
  scrypt(password: Uint8Array, salt: Uint8Array): Promise<Uint8Array> {
    const { scrypt }: typeof import('node:crypto') = require('node:crypto');
    return new Promise((resolve, reject) =>
      scrypt(password, salt, 32, (error, key) => (error ? reject(error) : resolve(key))),
    );
  },
};
