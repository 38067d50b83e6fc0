// Prefetch limits the unacked messages of each consumer, of the whole channel, or both. Nobody acks here, so each
// set-up stops at its limit.
import { Broker } from 'leveret';

async function show(title, setUp) {
  const broker = await Broker.open('memory:');
  const chnl = await (await broker.connect()).createChannel();
  await chnl.assertQueue('tasks');
  await setUp(chnl);

  const held = { a: 0, b: 0 };
  await chnl.consume('tasks', () => held.a++);
  await chnl.consume('tasks', () => held.b++);
  for (let n = 0; n < 100; n++) chnl.sendToQueue('tasks', Buffer.from(`task ${n}`));
  await broker.idle();

  console.log(`${title}: a holds ${held.a}, b holds ${held.b}`);
  await broker.close();
}

await show('10 per consumer', (chnl) => chnl.prefetch(10));
await show('10 per channel', (chnl) => chnl.prefetch(10, true));
await show('10 per consumer, 15 per channel', async (chnl) => {
  await chnl.prefetch(10);
  await chnl.prefetch(15, true);
});
