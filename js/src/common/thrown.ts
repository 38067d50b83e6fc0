import { nextTask } from '#platform';

export function toError(thrown: unknown): Error {
  if (thrown instanceof Error) return thrown;
  try {
    return new Error(String(thrown));
  } catch {
    return new Error('Something with no text was thrown', { cause: thrown });
  }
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
