/** Runs at most so many tasks at once, and the rest in the order in which they came. */
export class Limiter {
  private readonly waiting = new Set<() => void>();

  constructor(private free: number) {}

  async run<Value>(task: () => Value | Promise<Value>): Promise<Value> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.waiting.add(resolve));
    try {
      return await task();
    } finally {
      const [next] = this.waiting;
      if (this.waiting.delete(next)) next();
      else this.free++;
    }
  }
}
