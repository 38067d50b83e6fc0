const CODE = 'LEVERET_IN_USE';

/** What a storage's `open` rejects with when another broker owns it. */
export function inUseError(text: string): Error {
  return Object.assign(new Error(text), { code: CODE });
}

export function isInUse(thrown: unknown): boolean {
  return (thrown as { code?: unknown } | undefined)?.code === CODE;
}
