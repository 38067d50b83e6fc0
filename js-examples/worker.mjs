// A worker acks what it has done. What it nacks goes back to its place in the queue, and comes again.
import { connect } from 'leveret';

const connection = await connect('memory:');
const chnl = await connection.createChannel();
await chnl.assertQueue('tasks');
for (let n = 1; n <= 5; n++) chnl.sendToQueue('tasks', Buffer.from(`Hello World${n}!`));

await chnl.prefetch(1);
await chnl.consume('tasks', (msg) => {
  const text = msg.content.toString();
  if (text === 'Hello World3!' && !msg.fields.redelivered) {
    chnl.nack(msg);
    console.log(`nack ${text}`);
  } else {
    chnl.ack(msg);
    console.log(`ack  ${text}${msg.fields.redelivered ? ' (redelivered)' : ''}`);
  }
});
// The program ends by itself: an idle broker does not keep Node alive.
