import { connect } from 'leveret';

/** Sends a confirmed message through a broker, and resolves to the text that comes back. */
export async function roundTrip(location) {
  const connection = await connect(location);
  const channel = await connection.createConfirmChannel();
  const { queue } = await channel.assertQueue('greetings', { durable: true });
  channel.sendToQueue(queue, new TextEncoder().encode('héllo ✓'), { persistent: true });
  await channel.waitForConfirms();
  const message = await new Promise((resolve) => channel.consume(queue, resolve));
  channel.ack(message);
  await channel.close();
  await connection.close();
  return message.content.toString();
}

/** The text from each kind of local broker, or the error. */
export function roundTrips() {
  return Promise.all(['memory:', 'indexeddb:greetings'].map(roundTrip)).then((texts) => texts.join(), String);
}
