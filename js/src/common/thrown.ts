import { nextTask } from '#platform';

export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

/** Runs users' code. What it throws becomes an uncaught exception without unwinding the caller. */
export function isolate(run: () => void): void {
  try {
    run();
  } catch (thrown) {
    nextTask(() => {
      throw thrown;
    });
  }
}
