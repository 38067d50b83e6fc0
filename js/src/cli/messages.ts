// How `peek` and `unacked` show messages.
import type { MessageRow } from '../node/http/routes/messages';
import type { Call, Option } from './command';
import { TARGET_OPTIONS, VHOST } from './target';
import { counted } from './terminal';
import { integerOf } from './values';

const SHOWN_BYTES = 200;

export const LIST_OPTIONS: Record<string, Option> = {
  count: { short: 'n', value: 'N', summary: 'The most messages to show (10)' },
  truncate: { value: 'BYTES', summary: `How much of each body to show (${SHOWN_BYTES}, or all with --json)` },
  ...VHOST,
  ...TARGET_OPTIONS,
};

export function extentOf({ options }: Call): { count: number; truncate: number } {
  return {
    count: integerOf(options, 'count') ?? 10,
    truncate: integerOf(options, 'truncate') ?? (options.json ? Number.MAX_SAFE_INTEGER : SHOWN_BYTES),
  };
}

export function describeMessage(message: MessageRow, index: number, truncate: number): string[] {
  const { exchange, routing_key, redelivered, properties, payload, payload_bytes, payload_encoding } = message;
  const route = `exchange '${exchange}', routing key '${routing_key}'`;
  return [
    `${index + 1}. ${counted(payload_bytes, 'byte')}, ${route}${redelivered ? ', redelivered' : ''}`,
    `   ${JSON.stringify(properties)}`,
    `   ${payload_encoding === 'base64' ? 'base64: ' : ''}${payload}${payload_bytes > truncate ? '…' : ''}`,
  ];
}
