/** Where a broker in this process keeps its messages. */
export interface Location {
  /** Equal for all spellings of one place. */
  key: string;
}

const FORMS = "'memory:' or 'memory:NAME'";

/** `undefined` if the text names no broker in this process. Query keys are for clients, and are left out. */
export function parseLocation(text: string): Location | undefined {
  const [, scheme, rest] = /^([a-z]+):([^?]*)/i.exec(text) ?? [];
  if (scheme?.toLowerCase() === 'memory') return { key: `memory:${rest}` };
  return undefined;
}

export function requireLocation(text: unknown): Location {
  const location = typeof text === 'string' ? parseLocation(text) : undefined;
  if (location) return location;
  // Only the scheme is shown, since the rest may hold a password.
  const got = typeof text === 'string' ? `'${/^[^:]*:?/.exec(text)?.[0]}'` : typeof text;
  throw new TypeError(`Expected ${FORMS} as the broker's location; got ${got}`);
}
