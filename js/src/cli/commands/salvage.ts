import { Broker } from '../../broker/broker';
import { type Command, EXIT, UsageError } from '../command';
import { describeContents, describeFlaws } from '../findings';
import { toStorage } from '../location';

export const salvage: Command = {
  name: 'salvage',
  operands: ['FROM', 'TO'],
  summary: 'Copy what is whole in a damaged store to a new one',
  details: [
    'FROM is not changed, and TO must hold no store. Exits with 0 once the copy is complete.',
    'The messages come back marked as redelivered, since an ack may be among what was lost.',
    "Those whose queue was lost go to a queue named 'salvaged-N' in the virtual host '/'.",
  ],

  async run({ operands, terminal }) {
    const [from, to] = operands.map(toStorage);
    if (from.name === to.name) throw new UsageError('FROM and TO are the same place');
    const found = await Broker.salvage(from, to, { onProgress: terminal.progress('Salvaging') });
    terminal.result({ from: from.name, to: to.name, ...found }, [
      ...describeFlaws(found),
      `Copied ${describeContents(found)} to ${to.name}.`,
    ]);
    return EXIT.ok;
  },
};
