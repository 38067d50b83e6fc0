import { type Command, EXIT } from '../command';
import { ask, TARGET_OPTIONS, VHOST, vhostOf } from '../target';
import { counted } from '../terminal';

export const purge: Command = {
  name: 'purge',
  operands: ['QUEUE'],
  summary: 'Discard the messages that wait in a queue',
  details: ['Those that consumers hold stay.'],
  options: { ...VHOST, ...TARGET_OPTIONS },

  async run(call) {
    const [queue] = call.operands;
    const { headers } = await ask(call, { method: 'DELETE', path: ['queues', vhostOf(call), queue, 'contents'] });
    const purged = Number(headers['message-count']);
    call.terminal.result({ purged }, [`Purged ${counted(purged, 'message')} from '${queue}'.`]);
    return EXIT.ok;
  },
};
