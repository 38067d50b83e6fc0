// A confirm says whether the broker took a publish. A return says that no queue wanted it, and it is still acked.
import { connect } from 'leveret';

const connection = await connect('memory:');
const chnl = await connection.createConfirmChannel();
await chnl.assertQueue('orders', { maxLength: 1, overflow: 'reject-publish' });
chnl.on('return', (msg) => console.log(`${msg.content}: returned, ${msg.fields.replyText}`));

async function publish(queue, text) {
  chnl.sendToQueue(queue, Buffer.from(text), { mandatory: true });
  try {
    await chnl.waitForConfirms();
    console.log(`${text}: acked`);
  } catch (error) {
    console.log(`${text}: ${error.message}`);
  }
}

await publish('orders', 'first order');
await publish('orders', 'one too many');
await publish('odrers', 'misspelt queue');
await connection.close();
