import { type Alarm, type Clock, type Sleeper, systemClock } from '../host/clock';
import type { ObjectStorage } from './state';

/** Milliseconds up to which a wait uses a timer. A timer keeps the object in memory, and each alarm is a billed write. */
const SHORT_WAIT = 10_000;

/** The real time, with the object's alarm behind each deadline, so that an evicted broker is woken for it. */
export class AlarmClock implements Clock {
  readonly monotonic = systemClock.monotonic;
  readonly now = systemClock.now;
  /** By timer. There can be several, since an import of definitions tries them on a second broker. */
  private readonly deadlines = new Map<Alarm, [deadline: number, lasting: number]>();
  /** When the object's alarm is set for, since 1970. */
  private armed = Infinity;

  constructor(private readonly storage: ObjectStorage) {}

  alarm(sleeper: Sleeper): Alarm {
    const timer = systemClock.alarm(sleeper);
    const close = (): void => {
      this.deadlines.delete(timer);
      timer.close();
    };
    return { set: (deadline, _, lasting = deadline) => this.set(timer, deadline, lasting), close };
  }

  /** The object's alarm has gone off, and the broker has caught up. Sets the next one, if any is needed. */
  rearm(isBusy: boolean): void {
    this.armed = Infinity;
    if (isBusy) this.wakeWithin(0);
    for (const [timer, deadlines] of this.deadlines) this.set(timer, ...deadlines);
    // Opening the broker has set one. Left alone, that would wake an idle object for ever.
    if (this.armed === Infinity) this.storage.deleteAlarm().catch(() => {});
  }

  /** Makes sure that the object is woken within this many milliseconds, or within `SHORT_WAIT` if that is longer. */
  wakeWithin(wait: number): void {
    const time = Math.ceil(this.now() + Math.max(wait, SHORT_WAIT));
    if (time >= this.armed - 1000) return;
    this.armed = time;
    // A failed write resets the object, so there is nothing to handle.
    this.storage.setAlarm(time).catch(() => {});
  }

  private set(timer: Alarm, deadline: number, lasting: number): void {
    const now = this.monotonic();
    this.deadlines.set(timer, [deadline, lasting]);
    timer.set(deadline - now <= SHORT_WAIT ? deadline : Infinity, false);
    // Waking for a deadline that the opening puts off again would go on for ever.
    if (lasting !== Infinity) this.wakeWithin(lasting - now);
  }
}
