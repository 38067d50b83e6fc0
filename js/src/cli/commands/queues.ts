import { type Command, EXIT } from '../command';
import { ask, TARGET_OPTIONS } from '../target';
import { grouped, table } from '../terminal';

interface Row {
  vhost: string;
  name: string;
  messages_ready: number;
  messages_unacknowledged: number;
  consumers: number;
}

export const queues: Command = {
  name: 'queues',
  operands: [],
  summary: 'List the queues, with their messages and consumers',
  details: [],
  options: { vhost: { value: 'NAME', summary: 'Only this virtual host' }, ...TARGET_OPTIONS },

  async run(call) {
    const vhost = call.options.vhost as string | undefined;
    const { value } = await ask<Row[]>(call, { path: vhost ? ['queues', vhost] : ['queues'] });
    const rows = value.map((row) => [
      row.vhost,
      row.name,
      ...[row.messages_ready, row.messages_unacknowledged, row.consumers].map(grouped),
    ]);
    const lines = table([['VHOST', 'QUEUE', 'READY', 'UNACKED', 'CONSUMERS'], ...rows], 2);
    call.terminal.result(value, rows.length > 0 ? lines : ['There are no queues.']);
    return EXIT.ok;
  },
};
