// A consumer goes away before its ack. The broker still has the message, and gives it to the next one.
import { Broker } from 'leveret';

const broker = await Broker.open('memory:');

async function startConsumer(name, handle) {
  const connection = await broker.connect();
  const chnl = await connection.createChannel();
  await chnl.assertQueue('tasks');
  await chnl.consume('tasks', (msg) => {
    console.log(`${name} got "${msg.content}", redelivered: ${msg.fields.redelivered}`);
    handle(msg, chnl, connection);
  });
}

await startConsumer('first', (_msg, _chnl, connection) => {
  console.log('first dies without an ack');
  connection.close();
});
await startConsumer('second', (msg, chnl) => chnl.ack(msg));

const publisher = await (await broker.connect()).createChannel();
publisher.sendToQueue('tasks', Buffer.from('resize photo'));
await broker.idle();

const [{ ready, unacked, acked }] = await broker.queues();
console.log(`ready ${ready}, unacked ${unacked}, acked ${acked}`);
await broker.close();
