import type { MessageRow } from '../../node/http/routes/messages';
import { type Command, EXIT } from '../command';
import { describeMessage, extentOf, LIST_OPTIONS } from '../messages';
import { ask, vhostOf } from '../target';
import { grouped } from '../terminal';

type Row = MessageRow & { connection: string; channel: number; consumer_tag?: string; held_for: number };

function describeHolder({ connection, channel, consumer_tag, held_for }: Row): string {
  const holder = consumer_tag === undefined ? 'a get' : `consumer '${consumer_tag}'`;
  return `   Held for ${grouped(Math.floor(held_for / 1000))} s by ${holder} on channel ${channel} of '${connection}'`;
}

export const unacked: Command = {
  name: 'unacked',
  operands: ['QUEUE'],
  summary: "Show who holds a queue's messages, and for how long",
  details: ['The oldest come first. A store opened with --data has no consumers, so it has none.'],
  options: LIST_OPTIONS,

  async run(call) {
    const { count, truncate } = extentOf(call);
    const path = ['queues', vhostOf(call), call.operands[0], 'unacked'];
    const { value } = await ask<Row[]>(call, { path, query: `count=${count}&truncate=${truncate}` });
    const lines = value.flatMap((row, index) => [...describeMessage(row, index, truncate), describeHolder(row)]);
    call.terminal.result(value, lines.length > 0 ? lines : ['No messages to show.']);
    return EXIT.ok;
  },
};
