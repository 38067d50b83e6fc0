import type { Pipe, PipeEvents } from '../../net/pipe';

/** Two ends of a pipe in this process, for one request's worth of bytes. Both must listen before either writes. */
export function pipePair(): [Pipe, Pipe] {
  const listeners: PipeEvents[] = [];
  let isClosed = false;
  const close = (): void => {
    if (!isClosed) queueMicrotask(() => listeners.forEach((events) => void events.close()));
    isClosed = true;
  };
  const side = (own: number): Pipe => ({
    buffered: 0,
    listen(events) {
      listeners[own] = events;
    },
    write(bytes) {
      if (!isClosed) queueMicrotask(() => listeners[1 - own].data(bytes));
    },
    setPaused() {},
    end: close,
    destroy: close,
  });
  return [side(0), side(1)];
}
