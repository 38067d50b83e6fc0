import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Broker } from 'leveret';

export const BODIES = ['first order', 'second order', 'third order'];

export const segmentOf = (folder) => join(folder, '0000000002.journal');

/** Leaves a closed store whose queue 'orders' holds the bodies, each in a batch of its own. */
export async function fill(folder) {
  const broker = await Broker.open(pathToFileURL(folder).href);
  const channel = await (await broker.connect()).createConfirmChannel();
  await channel.assertQueue('orders');
  for (const body of BODIES) {
    channel.sendToQueue('orders', Buffer.from(body), { persistent: true });
    await channel.waitForConfirms();
  }
  await broker.close();
}

/** Flips a bit of a stored body. */
export function damage(folder, body) {
  const bytes = readFileSync(segmentOf(folder));
  bytes[bytes.indexOf(body)] ^= 1;
  writeFileSync(segmentOf(folder), bytes);
}
