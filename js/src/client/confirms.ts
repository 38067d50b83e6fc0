type Settle = (error: Error | null) => void;

interface Waiter {
  /** The last publish that it waits for. */
  last: number;
  resolve(): void;
  reject(error: Error): void;
}

/** The publishes of a confirm channel that the broker has not answered. */
export class Confirms {
  /** `undefined` is a publish without a callback, and `null` one that was settled out of order. */
  private callbacks: (Settle | undefined | null)[] = [];
  /** The index of the oldest unsettled publish. */
  private head = 0;
  /** The number of the publish at index 0. */
  private base = 1;
  private waiters: Waiter[] = [];
  private someWereLost = false;

  constructor(private readonly onThrow: (thrown: unknown, event: string) => void) {}

  expect(callback: Settle | undefined): void {
    this.callbacks.push(callback || undefined);
  }

  settle(tag: number, multiple: boolean, accepted: boolean): void {
    const newest = this.base + this.callbacks.length - 1;
    const last = multiple && tag === 0 ? newest : Math.min(tag, newest);
    const first = multiple ? this.base + this.head : tag;
    const error = accepted ? null : new Error('message nacked');
    this.run(first, last, error, accepted ? 'ack' : 'nack');
    if (error) this.release((waiter) => waiter.last >= first, error);
    while (this.callbacks[this.head] === null) this.head++;
    const oldest = this.base + this.head;
    if (this.waiters.length > 0 && this.waiters[0].last < oldest) this.release((waiter) => waiter.last < oldest, null);
    if (this.head * 2 >= this.callbacks.length) {
      this.callbacks = this.callbacks.slice(this.head);
      this.base = oldest;
      this.head = 0;
    }
  }

  /** The channel has closed, so no answer will come. */
  abandon(): void {
    this.someWereLost = this.callbacks.some((callback) => callback !== null);
    if (!this.someWereLost) return;
    const error = new Error('channel closed');
    this.release(() => true, error);
    this.run(this.base + this.head, this.base + this.callbacks.length - 1, error, 'close');
  }

  wait(): Promise<void> {
    if (this.someWereLost) return Promise.reject(new Error('channel closed'));
    if (this.head === this.callbacks.length) return Promise.resolve();
    const last = this.base + this.callbacks.length - 1;
    return new Promise((resolve, reject) => this.waiters.push({ last, resolve, reject }));
  }

  /** Every callback is called, even if an earlier one throws. */
  private run(first: number, last: number, error: Error | null, event: string): void {
    for (let index = Math.max(first - this.base, this.head); index <= last - this.base; index++) {
      const callback = this.callbacks[index];
      this.callbacks[index] = null;
      try {
        callback?.(error);
      } catch (thrown) {
        this.onThrow(thrown, event);
      }
    }
  }

  private release(isDue: (waiter: Waiter) => boolean, error: Error | null): void {
    const due = this.waiters.filter(isDue);
    this.waiters = this.waiters.filter((waiter) => !isDue(waiter));
    for (const waiter of due) error ? waiter.reject(error) : waiter.resolve();
  }
}
