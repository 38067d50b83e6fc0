import { wallTime } from '#platform';
import type { Alarm, Clock, Sleeper } from '../host/clock';

/** A clock that moves only when told to. Give it to `Broker.open` as `clock`; several brokers can share one. */
export class ManualClock implements Clock {
  private readonly deadlines = new Map<Sleeper, number>();
  private readonly start: number;
  private passed = 0;
  private advancing: Promise<unknown> = Promise.resolve();

  /** @param start The date that it shows at first. By default the real one. */
  constructor(start: number | Date = wallTime()) {
    this.start = Number(start);
    if (!(this.start >= 0)) throw new RangeError('The start must be a date, or milliseconds since 1970');
  }

  /** Milliseconds since 1970. */
  now(): number {
    return this.start + this.passed;
  }

  /** Milliseconds that it has been advanced by. */
  monotonic(): number {
    return this.passed;
  }

  /** Fires what falls due, each at its own deadline, and lets consumers react in between. */
  async advance(milliseconds: number): Promise<void> {
    if (!(Number.isFinite(milliseconds) && milliseconds >= 0)) {
      throw new RangeError(`A clock advances by a number of milliseconds, 0 or more; got ${milliseconds}`);
    }
    const run = this.advancing.then(() => this.runUntil(this.passed + milliseconds));
    this.advancing = run;
    await run;
  }

  /** How a broker attaches itself. */
  alarm(sleeper: Sleeper): Alarm {
    return {
      set: (deadline) => this.deadlines.set(sleeper, deadline),
      close: () => this.deadlines.delete(sleeper),
    };
  }

  private async runUntil(end: number): Promise<void> {
    for (;;) {
      await Promise.all([...this.deadlines.keys()].map((sleeper) => sleeper.idle()));
      const next = Math.min(...this.deadlines.values());
      this.passed = Math.max(this.passed, Math.min(next, end));
      if (next > end) return;
      for (const [sleeper, deadline] of this.deadlines) if (deadline <= this.passed) sleeper.wake();
    }
  }
}
