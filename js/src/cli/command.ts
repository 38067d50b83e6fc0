import type { Terminal } from './terminal';

export const EXIT = { ok: 0, damaged: 1, unrouted: 1, usage: 2, failed: 3 } as const;

export interface Option {
  /** What the help calls its value, such as `PORT`. A switch has none. */
  value?: string;
  short?: string;
  /** It may be given several times, and its value is a list. */
  multiple?: boolean;
  summary: string;
}

export interface Call {
  /** At most as many as the command names. */
  operands: string[];
  options: Record<string, string | boolean | (string | boolean)[] | undefined>;
  terminal: Terminal;
}

/** A word after `leveret`. Each has a file in `commands/`, and a place in the list of `main.ts`. */
export interface Command {
  name: string;
  /** One in square brackets may be left out. */
  operands: string[];
  summary: string;
  /** The rest of its help, in lines. */
  details: string[];
  /** Besides those that all commands take. */
  options?: Record<string, Option>;
  /** Resolves to the exit code. */
  run(call: Call): Promise<number>;
}

/** The command line itself is wrong. */
export class UsageError extends Error {
  readonly code = 'LEVERET_USAGE';
}

/** What the library refuses as a wrong argument is, here, a wrong command line. */
export function asUsage<Result>(check: () => Result): Result {
  try {
    return check();
  } catch (thrown) {
    throw thrown instanceof TypeError ? new UsageError(thrown.message) : thrown;
  }
}
