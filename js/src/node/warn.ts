/** Tells the operator of something that needs no action from the program. */
export function warn(text: string, code: string): void {
  process.emitWarning(text, { type: 'LeveretWarning', code });
}
