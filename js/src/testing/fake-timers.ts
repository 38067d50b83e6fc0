// Moves a test runner's fake timers on behalf of a ManualClock.
import { LONGEST_TIMER } from '../common/timers';

/** Milliseconds that sums of fractions can be off by. */
const ROUNDING = 1e-6;

/** Jest's `jest` or Vitest's `vi`. */
interface RunnerTimers {
  advanceTimersByTime(milliseconds: number): unknown;
  advanceTimersToNextTimer(): unknown;
  getTimerCount(): number;
}

/** `mock.timers` of `node:test`. */
interface NodeTimers {
  tick(milliseconds: number): unknown;
}

/** `jest`, `vi`, or `mock.timers` of `node:test`. */
export type FakeTimers = RunnerTimers | NodeTimers;

/** Fake timers, as a clock sees them. */
export interface Follower {
  /** Runs what is due now, and says whether anything was. */
  runDue(): boolean;
  /** Moves by `most` milliseconds, or less if the program may have to react. Says how far even if a timer throws. */
  move(most: number, onMoved: (distance: number) => void): void;
}

export function followerOf(timers: FakeTimers, step: number): Follower {
  if (!(Number.isInteger(step) && step > 0)) throw new RangeError("Option 'step' must be an integer, 1 or more");
  if (typeof (timers as RunnerTimers)?.advanceTimersToNextTimer === 'function') return exact(timers as RunnerTimers);
  if (typeof (timers as NodeTimers)?.tick === 'function') return stepping(timers as NodeTimers, step);
  throw new TypeError("Expected jest, vi, or node:test's mock.timers");
}

function exact(timers: RunnerTimers): Follower {
  /** Fake timers count whole milliseconds, so they can be up to one ahead of the clock. */
  let ahead = 0;
  return {
    runDue() {
      // Both runners mark what they fake in this way.
      if (!('clock' in setTimeout && 'clock' in Date)) {
        throw new Error('The clock drives fake timers, but setTimeout or Date is real. Call useFakeTimers() first.');
      }
      const waiting = timers.getTimerCount();
      timers.advanceTimersByTime(0);
      return timers.getTimerCount() !== waiting;
    },
    move(most, onMoved) {
      const whole = Math.ceil(most - ahead - ROUNDING);
      if (whole <= 0) {
        ahead -= most;
        return onMoved(most);
      }
      const start = Date.now();
      // A timer of our own keeps "the next" from being too far.
      const limit = setTimeout(() => {}, Math.min(whole, LONGEST_TIMER));
      try {
        timers.advanceTimersToNextTimer();
      } finally {
        clearTimeout(limit);
        const moved = Math.min(Math.max(Date.now() - start, 0), whole) + ahead;
        ahead = Math.max(moved - most, 0);
        onMoved(Math.min(Math.max(moved, 0), most));
      }
    },
  };
}

/** Node does not tell when its next timer is due. */
function stepping(timers: NodeTimers, step: number): Follower {
  return {
    runDue: () => false,
    move(most, onMoved) {
      const distance = Math.min(most, step);
      onMoved(distance);
      timers.tick(distance);
    },
  };
}
