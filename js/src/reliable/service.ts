// What relays, workers and forwarders share: a loop that outlives faults, until it is stopped.
import { EventEmitter } from 'node:events';
import { warn } from '#platform';
import { isolate, toError } from '../common/thrown';
import type { Clock } from '../host/clock';
import { Signal } from './waiting';

/** The wait after that many faults in a row. */
const backOff = (faults: number): number => Math.min(50 * 2 ** faults, 5000);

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
