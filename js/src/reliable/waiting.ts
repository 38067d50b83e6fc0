// Waits that can be cut short.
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
