import { Buffer } from 'node:buffer';
import type { Table } from '../protocol/tables';
import { badDefinitions, isTable } from './definitions-file';

/** One entry of a list in a file of definitions. It remembers which keys were read, so that the others can be named. */
export class Entry {
  private readonly unread: Set<string>;

  /** @param what How messages name it: by its place at first, and by its name once that is known. */
  constructor(
    private readonly values: Table,
    public what: string,
  ) {
    this.unread = new Set(Object.keys(values));
  }

  /** The keys that nobody has asked for and that say something. */
  get leftOver(): string[] {
    return [...this.unread].filter((key) => !isBlank(this.values[key]));
  }

  any(key: string): unknown {
    this.unread.delete(key);
    return this.values[key] ?? undefined;
  }

  text(key: string, fallback?: string): string {
    const value = this.any(key) ?? fallback;
    if (typeof value !== 'string')
      throw this.error(`'${key}' ${value === undefined ? 'is missing' : 'must be a string'}`);
    return value;
  }

  name(key: string): string {
    const value = this.text(key);
    if (value === '' || Buffer.byteLength(value) > 255) throw this.error(`'${key}' must have 1 to 255 bytes`);
    return value;
  }

  flag(key: string, fallback: boolean): boolean {
    const value = this.any(key) ?? fallback;
    if (typeof value !== 'boolean') throw this.error(`'${key}' must be true or false`);
    return value;
  }

  /** RabbitMQ writes some empty tables as `[]`. */
  table(key: string): Table {
    const value = this.any(key) ?? {};
    if (Array.isArray(value) && value.length === 0) return {};
    if (!isTable(value)) throw this.error(`'${key}' must be an object`);
    return value;
  }

  error(cause: string): Error {
    return badDefinitions(`${this.what}: ${cause}`);
  }
}

export function isBlank(value: unknown): boolean {
  return value == null || value === '' || (typeof value === 'object' && Object.keys(value).length === 0);
}
