import { type Command, EXIT, UsageError } from '../command';
import { ask, TARGET_OPTIONS, VHOST, vhostOf } from '../target';
import { counted } from '../terminal';
import { readInput } from '../values';

export const publish: Command = {
  name: 'publish',
  operands: ['KEY', 'BODY'],
  summary: 'Publish a persistent message, and wait for its confirm',
  details: [
    "KEY is a queue's name, or with --exchange a routing key. A BODY of - is read from the standard input.",
    'Exits with 1 if the message reached no queue.',
  ],
  options: {
    exchange: { value: 'NAME', summary: 'Publish to this exchange' },
    header: { short: 'H', value: 'NAME=TEXT', multiple: true, summary: 'Add a header. Repeatable' },
    'content-type': { value: 'TYPE', summary: 'Such as application/json' },
    ...VHOST,
    ...TARGET_OPTIONS,
  },

  async run(call) {
    const {
      options,
      operands: [key, body],
    } = call;
    const headers = Object.fromEntries(((options.header ?? []) as string[]).map(toHeader));
    const content = body === '-' ? await readInput(body, 'the body') : Buffer.from(body);
    const { value } = await ask<{ routed: boolean }>(call, {
      method: 'POST',
      path: ['exchanges', vhostOf(call), (options.exchange as string) || 'amq.default', 'publish'],
      body: {
        routing_key: key,
        properties: { delivery_mode: 2, content_type: options['content-type'], headers },
        payload: content.toString('base64'),
        payload_encoding: 'base64',
      },
    });
    const lost = `The message was dropped: no queue ${options.exchange ? 'is bound for' : 'is called'} '${key}'.`;
    call.terminal.result(value, [value.routed ? `Published ${counted(content.length, 'byte')}.` : lost]);
    return value.routed ? EXIT.ok : EXIT.unrouted;
  },
};

function toHeader(text: string): string[] {
  const at = text.indexOf('=');
  if (at < 1) throw new UsageError('--header takes NAME=TEXT');
  return [text.slice(0, at), text.slice(at + 1)];
}
