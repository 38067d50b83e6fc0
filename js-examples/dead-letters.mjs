// A message that is rejected, expires or overflows its queue goes to the dead-letter exchange, with the reason.
import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';

const clock = new ManualClock();
const broker = await Broker.open('memory:', { clock });
const chnl = await (await broker.connect()).createChannel();

await chnl.assertExchange('dead', 'fanout');
await chnl.assertQueue('morgue');
await chnl.bindQueue('morgue', 'dead', '');
await chnl.consume('morgue', (msg) => {
  const [{ reason, queue }] = msg.properties.headers['x-death'];
  console.log(`"${msg.content}" left ${queue}: ${reason}`);
  chnl.ack(msg);
});
await chnl.assertQueue('jobs', { deadLetterExchange: 'dead', maxLength: 1, messageTtl: 60_000 });

chnl.sendToQueue('jobs', Buffer.from('malformed'));
chnl.reject(await chnl.get('jobs'), false);

chnl.sendToQueue('jobs', Buffer.from('pushed out'));
chnl.sendToQueue('jobs', Buffer.from('never picked up'));

await clock.advance(60_000);
await broker.close();
