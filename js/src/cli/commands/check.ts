import { Broker } from '../../broker/broker';
import type { StoreReport } from '../../host/recovery';
import { type Command, EXIT } from '../command';
import { describeContents, describeFlaws } from '../findings';
import { toStorage } from '../location';

export const check: Command = {
  name: 'check',
  operands: ['LOCATION'],
  summary: 'Say what a store holds, and what is damaged',
  details: [
    'Reads the whole journal and changes none of it. No broker may have the store open.',
    'Exits with 0 if the store is sound, and with 1 if it is damaged.',
  ],

  async run({ operands: [location], terminal }) {
    const storage = toStorage(location);
    const found = await Broker.check(storage, { onProgress: terminal.progress('Checking') });
    terminal.result({ location: storage.name, ...found }, [...describeFlaws(found), ...verdict(storage.name, found)]);
    return found.damage.length > 0 ? EXIT.damaged : EXIT.ok;
  },
};

function verdict(name: string, found: StoreReport): string[] {
  if (found.damage.length > 0) {
    return [`${name} is damaged.`, "'leveret salvage FROM TO' copies what is whole to a new place."];
  }
  const lines = [`${name} is sound: ${describeContents(found)}.`];
  if (!found.wasClean) lines.push('It was not closed, so its messages will come back marked as redelivered.');
  if (found.torn) lines.push('A crash during a write leaves a torn tail. Opening the store cuts it off.');
  return lines;
}
