// What relays, workers and forwarders share: a loop that outlives faults, until it is stopped.
import { EventEmitter } from 'node:events';
import { warn } from '#platform';
import { toError } from '../client/errors';
import { isolate } from '../client/listeners';
import type { Clock } from '../host/clock';

/** Calls `run` after `delay` milliseconds. Returns a function that cancels that. */
export function after(clock: Clock, delay: number, keepAlive: boolean, run: () => void): () => void {
  const wake = (): void => {
    alarm.close();
    run();
  };
  const alarm = clock.alarm({ wake, idle: async () => {} });
  alarm.set(clock.monotonic() + delay, keepAlive);
  return () => alarm.close();
}

/** The wait after that many faults in a row. */
const backOff = (faults: number): number => Math.min(50 * 2 ** faults, 5000);

/** A flag that goes up once. Unlike a promise, it forgets a waiter that has moved on. */
export class Signal {
  isRaised = false;
  private readonly waiters = new Set<() => void>();

  raise(): void {
    this.isRaised = true;
    for (const waiter of this.waiters) waiter();
    this.waiters.clear();
  }

  /** Resolves as `work` does, or to `undefined` once the flag is up. */
  race<Value>(work: Promise<Value>): Promise<Value | undefined> {
    return new Promise((resolve, reject) => {
      const waiter = () => resolve(undefined);
      if (this.isRaised) waiter();
      else this.waiters.add(waiter);
      work.then(resolve, reject).finally(() => this.waiters.delete(waiter));
    });
  }

  /** Resolves after `delay` milliseconds, or once the flag is up. */
  async sleep(clock: Clock, delay: number, keepAlive: boolean): Promise<void> {
    let cancel = (): void => {};
    await this.race(
      new Promise<void>((resolve) => {
        cancel = after(clock, delay, keepAlive, resolve);
      }),
    );
    cancel();
  }
}

export abstract class Service extends EventEmitter {
  protected readonly stopping = new Signal();
  protected running: Promise<void> = Promise.resolve();

  constructor(protected readonly clock: Clock) {
    super();
  }

  stop(): Promise<void> {
    this.stopping.raise();
    return this.running;
  }

  /** Emits an event. With `unheard`, that text becomes a process warning if nobody listens. */
  protected report(event: string, args: unknown[], unheard?: string): void {
    if (unheard !== undefined && this.listenerCount(event) === 0) warn(unheard, 'LEVERET_RELIABLE');
    else isolate(() => this.emit(event, ...args));
  }

  protected warn(thrown: unknown): void {
    const error = toError(thrown);
    this.report('warning', [error], `Trying again after: ${JSON.stringify(error.message)}`);
  }

  /** The wait holds no process open, so that a program can end once its connection has closed for good. */
  protected rest(faults: number, until = this.stopping): Promise<void> {
    return until.sleep(this.clock, backOff(faults), false);
  }
}
