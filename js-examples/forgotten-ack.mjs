// A handler returns early and forgets its ack, so the queue stalls. `unacked` names the message and its holder.
import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';

const clock = new ManualClock();
const broker = await Broker.open('memory:', { clock });
const connection = await broker.connect({ clientProperties: { connection_name: 'mailer' } });
const chnl = await connection.createChannel();
await chnl.assertQueue('emails');
await chnl.prefetch(1);

function send(msg) {
  if (!msg.content.includes('@')) return; // The bug: neither an ack nor a nack.
  console.log(`sent to ${msg.content}`);
  chnl.ack(msg);
}
await chnl.consume('emails', send, { consumerTag: 'sender' });

for (const to of ['a@example.com', 'nobody', 'b@example.com']) chnl.sendToQueue('emails', Buffer.from(to));
await clock.advance(90_000);

for (const held of await broker.unacked('emails')) {
  console.log(`${held.connection}/${held.consumerTag} has held "${held.content}" for ${held.heldFor / 1000} s`);
}
for (const waiting of await broker.peek('emails')) console.log(`"${waiting.content}" waits behind it`);
await broker.close();
