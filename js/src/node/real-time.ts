// Clocks and timers that a test runner's fakes do not stop, whether those come before this module or after it.
import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';

const { setImmediate, setTimeout, clearTimeout } = timers;

/** `node:test` replaces timers with bound functions, and other runners with ones that name their clock. */
const isFake = (timer: { name: string }): boolean => timer.name.startsWith('bound ') || 'clock' in timer;

/** Fakes replace the methods on the object, and leave those of its class. */
function realScheduler() {
  const { scheduler }: typeof import('node:timers/promises') = require('node:timers/promises');
  const real = Object.getPrototypeOf(scheduler);
  return {
    yield: (): Promise<void> => real.yield.call(scheduler),
    wait: (delay: number, options: object): Promise<void> => real.wait.call(scheduler, delay, options),
  };
}

const scheduler = isFake(setImmediate) || isFake(setTimeout) ? realScheduler() : undefined;

/** Milliseconds that never step back. */
export const elapsed: () => number = performance.now.bind(performance);

/** Milliseconds since 1970. */
export const wallTime: () => number = String(Date.now).includes('[native code]')
  ? Date.now
  : () => Math.floor(performance.timeOrigin + elapsed());

/** Runs after timers and sockets have had their turn. */
export function nextTask(run: () => void): void {
  if (scheduler) scheduler.yield().then(run);
  else setImmediate(run);
}

/** Returns a function that stops the timer. */
export function startTimer(run: () => void, delay: number, keepAlive: boolean): () => void {
  if (scheduler) {
    const stopping = new AbortController();
    scheduler.wait(delay, { signal: stopping.signal, ref: keepAlive }).then(run, () => {});
    return () => stopping.abort();
  }
  const timer = setTimeout(run, delay);
  if (!keepAlive) timer.unref();
  return () => clearTimeout(timer);
}
