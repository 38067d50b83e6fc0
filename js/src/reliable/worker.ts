import { Buffer } from 'node:buffer';
import { toError } from '../client/errors';
import type { Channel, ConsumeMessage, Emitter } from '../client/types';
import { type Clock, systemClock } from '../host/clock';
import { MAX_PREFETCH, shortText, wholeNumber } from './checks';
import { Consumer, type Subscription } from './consumer';
import { declareQueues, failedCopy, parkedQueue, readHistory, retryQueue } from './retries';
import { type ChannelSource, CONFIRM_TIMEOUT, Line } from './sender';

/** `attempt` starts at 1. It counts throws, and not redeliveries after a crash. */
export type Handler = (message: ConsumeMessage, context: { attempt: number }) => unknown;

export interface WorkerOptions {
  /** How many handlers run at once. 1 by default. */
  concurrency?: number;
  /** Milliseconds before each retry. After the last, the message is parked. By default 1 s, 10 s, 1 and 10 min. */
  retryDelays?: number[];
  /** Milliseconds to wait for the confirm of a copy before sending it again. 30,000 by default. */
  confirmTimeout?: number;
  clock?: Clock;
}

export interface WorkerEvents {
  retry: [error: Error, message: ConsumeMessage, delay: number];
  parked: [error: Error, message: ConsumeMessage];
  /** A fault that it rides out. */
  warning: [error: Error];
}

export interface Worker extends Emitter<WorkerEvents> {
  /** Takes no more messages, and resolves when the running handlers have ended and their messages are settled. */
  stop(): Promise<void>;
}

/** RabbitMQ's longest TTL is ten years. */
const MAX_DELAY = 315_360_000_000;

class QueueWorker extends Consumer implements Worker {
  private readonly concurrency: number;
  private readonly delays: number[];

  constructor(
    connection: ChannelSource,
    queue: string,
    private readonly handler: Handler,
    options: WorkerOptions,
  ) {
    const { concurrency = 1, retryDelays = [1000, 10_000, 60_000, 600_000], clock = systemClock } = options;
    const timeout = wholeNumber('confirmTimeout', options.confirmTimeout ?? CONFIRM_TIMEOUT, 1);
    super(connection, shortText('queue', queue, 1), new Line(connection, clock, timeout), clock);
    if (typeof handler !== 'function') throw new TypeError(`The handler must be a function; got ${typeof handler}`);
    if (!Array.isArray(retryDelays)) throw new TypeError('retryDelays must be an array of milliseconds');
    this.concurrency = wholeNumber('concurrency', concurrency, 1, MAX_PREFETCH);
    this.delays = retryDelays.map((delay) => wholeNumber('Each of retryDelays', delay, 0, MAX_DELAY));
  }

  protected async prepare(channel: Channel): Promise<{ exclusive: boolean }> {
    // First, so that a misspelt name leaves no queues behind.
    await channel.checkQueue(this.queue);
    await declareQueues(channel, this.queue, this.delays);
    await channel.prefetch(this.concurrency);
    // Now, because a worker that is stopping waits for no new channel.
    await this.line.open(this.stopping);
    return { exclusive: false };
  }

  protected receive(delivery: ConsumeMessage, from: Subscription): void {
    this.track(this.handle(delivery, from));
  }

  private async handle(delivery: ConsumeMessage, from: Subscription): Promise<void> {
    const { message, failures } = readHistory(delivery, this.queue);
    try {
      await this.handler(lend(message), { attempt: failures + 1 });
    } catch (thrown) {
      return this.fail(message, failures, toError(thrown), from);
    }
    from.ack(delivery);
  }

  private async fail(original: ConsumeMessage, failures: number, error: Error, from: Subscription): Promise<void> {
    const { queue, delays } = this;
    const delay = delays.at(failures);
    const target = delay === undefined ? parkedQueue(queue) : retryQueue(queue, delay);
    const copy = failedCopy(target, queue, original, failures + 1, error);
    if (!(await this.handOver([{ original, copy }], from, ({ channel }) => declareQueues(channel, queue, delays))))
      return;
    if (delay !== undefined) this.report('retry', [error, original, delay]);
    else this.report('parked', [error, original], `Parked in '${target}' after: ${JSON.stringify(error.message)}`);
  }
}

/** The handler gets its own copy, so that a retry is of the message as it came. */
function lend({ fields, properties, content }: ConsumeMessage): ConsumeMessage {
  const headers = properties.headers && { ...properties.headers };
  return { fields: { ...fields }, properties: { ...properties, headers }, content: Buffer.from(content) };
}

/** Consumes an existing queue. Acks when `handler` resolves; when it throws, retries later and at last parks. */
export async function startWorker(
  connection: ChannelSource,
  queue: string,
  handler: Handler,
  options: WorkerOptions = {},
): Promise<Worker> {
  return new QueueWorker(connection, queue, handler, options).start();
}
