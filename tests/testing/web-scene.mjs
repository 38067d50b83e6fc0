// Runs in a page and in workerd, neither of which could reach an amqp: URL by itself.
import { Buffer, connect } from 'leveret';
import { TestBroker } from 'leveret/testing';

export async function play() {
  const url = 'amqp://127.0.0.1:1/shop';
  const broker = await TestBroker.open({ url });
  const channel = await (await connect(url)).createConfirmChannel();
  await channel.assertQueue('jobs');
  channel.sendToQueue('jobs', Buffer.from('kept'), { persistent: true });
  channel.sendToQueue('jobs', Buffer.from('transient'));
  channel.sendToQueue('jobs', Buffer.from('expired'), { persistent: true, expiration: 60_000 });
  await channel.waitForConfirms();
  await broker.restart();
  const after = await (await connect(url)).createChannel();
  const { content } = await after.get('jobs');
  await broker.clock.advance(60_000);
  const seen = `${content}, then ${await after.get('jobs')}`;
  await broker.close();
  return seen;
}

export class Unused {}
export default { fetch: async () => new Response(await play()) };
