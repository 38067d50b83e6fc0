import { Broker } from 'leveret';

const outcome = (promise) => promise.catch(({ code, message, damage }) => ({ code, message, damage }));

export const open = (location) => outcome(Broker.open(location).then((broker) => broker.close()));

export const check = (location) => outcome(Broker.check(location));

export const salvage = (from, to) => outcome(Broker.salvage(from, to));

let running;

export async function start(location) {
  running = await Broker.open(location);
}

/** Empties the running broker's only queue, and resolves to the first word of each message. */
export async function takeAll() {
  const [{ name }] = await running.queues();
  const channel = await (await running.connect()).createChannel();
  const words = [];
  for (let message = await channel.get(name); message; message = await channel.get(name)) {
    words.push(message.content.toString().split(' ')[0]);
  }
  return words;
}

export const backup = (location) => outcome(running.backup(location));
