// The shape of RabbitMQ's definitions.json, and the reading of its text.
import type { Table } from '../protocol/tables';

/** RabbitMQ's `definitions.json`. Each entry has the keys that RabbitMQ gives it. */
export interface Definitions {
  /** The virtual hosts. */
  vhosts: Table[];
  /** The users, with their password hashes and tags. */
  users: Table[];
  /** What each user may do in each virtual host. */
  permissions: Table[];
  /** Arguments for the queues and exchanges whose names match. */
  policies: Table[];
  /** An export leaves out the standard ones. */
  exchanges: Table[];
  /** An export leaves out the exclusive ones. */
  queues: Table[];
  /** Those to queues, and those to exchanges. */
  bindings: Table[];
}

/** Something in a file of definitions that has no effect here. */
export interface Skipped {
  /** Such as `queue 'log' in vhost '/'`. */
  what: string;
  /** Why it has no effect. */
  reason: string;
}

/** The result of `broker.importDefinitions`. */
export interface ImportResult {
  /** How many entries of each kind now hold, whether or not they did before. */
  imported: Record<keyof Definitions, number>;
  /** What the file asks for that has no effect here. */
  skipped: Skipped[];
}

/** An object, JSON text, or that text's bytes in UTF-8. */
export type DefinitionsSource = object | string | Uint8Array;

export function badDefinitions(cause: string): Error {
  return Object.assign(new Error(`No definitions were imported: ${cause}`), { code: 'LEVERET_BAD_DEFINITIONS' });
}

export const isTable = (value: unknown): value is Table =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export function parseDefinitions(source: DefinitionsSource): Table {
  const text = ArrayBuffer.isView(source) ? decode(source as Uint8Array) : source;
  const file = typeof text === 'string' ? parseJson(text.replace(/^\uFEFF/, '')) : text;
  if (!isTable(file)) throw badDefinitions('expected a JSON object, with keys such as "queues"');
  return file;
}

function decode(bytes: Uint8Array): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw badDefinitions('the file is not in UTF-8. Save it with that encoding.');
  }
}

/** The parser's own message quotes the text, which may hold passwords. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (thrown) {
    const position = /at position (\d+)/.exec((thrown as Error).message)?.[1];
    const line = text.slice(0, position ? Number(position) : strayToken(text)).split('\n').length;
    throw badDefinitions(`the text is not JSON, at line ${line}`);
  }
}

/** V8 gives no position for an unexpected token, so this finds the shortest start of the text that has one. */
function strayToken(text: string): number {
  let [low, high] = [0, text.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    try {
      JSON.parse(text.slice(0, middle + 1));
    } catch (thrown) {
      if ((thrown as Error).message.startsWith('Unexpected token')) high = middle;
    }
    if (high !== middle) low = middle + 1;
  }
  return low;
}
