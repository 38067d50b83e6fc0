/** Unpredictable 32-bit numbers. */
export function randomWords(count: number): number[] {
  return Array.from(crypto.getRandomValues(new Uint32Array(count)));
}
