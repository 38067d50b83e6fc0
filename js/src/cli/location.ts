import { pathToFileURL } from 'node:url';
import { requireStorage } from '../broker/locations';
import type { Storage } from '../storage/storage';
import { asUsage, UsageError } from './command';

/** One letter before a colon is a Windows drive. */
const SCHEME = /^[a-z][a-z0-9+.-]+:/i;

/** A plain path means a folder. It goes through a URL, so that a `?` in it starts no query. */
export function toLocation(operand: string): string {
  if (operand === '') throw new UsageError('A location cannot be empty');
  return SCHEME.test(operand) ? operand : pathToFileURL(operand).href;
}

export const toStorage = (operand: string): Storage => asUsage(() => requireStorage(toLocation(operand)));
