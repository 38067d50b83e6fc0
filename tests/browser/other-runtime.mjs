// Run by Deno and Bun. In memory and then in a folder, it adds a message and prints the oldest, which stays.
import process from 'node:process';
import { Broker } from 'leveret';

const [folder, engine] = process.argv.slice(2);

for (const location of ['memory:', `file:${folder}`]) {
  const broker = await Broker.open(location, { engine });
  const channel = await (await broker.connect()).createConfirmChannel();
  await channel.assertQueue('jobs', { durable: true });
  channel.sendToQueue('jobs', new TextEncoder().encode(`from ${broker.engine}`), { persistent: true });
  await channel.waitForConfirms();
  console.log((await channel.get('jobs')).content.toString());
  await broker.close();
}
