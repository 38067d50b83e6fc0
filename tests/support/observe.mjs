/** The arguments of the next event. Unlike `events.once`, it does not listen for `error`. */
export const next = (emitter, event) => new Promise((resolve) => emitter.once(event, (...args) => resolve(args)));

/** An array that gets `label event` for each of these events. */
export function logEvents(emitter, label, events, log = []) {
  for (const event of events) emitter.on(event, () => log.push(`${label} ${event}`));
  return log;
}

/** Starts a consumer, and resolves to its first `count` messages. */
export function receive(channel, queue, count, options) {
  const messages = [];
  return new Promise((resolve, reject) => {
    channel.consume(queue, (message) => messages.push(message) === count && resolve(messages), options).catch(reject);
  });
}

/** Takes a queue's ready messages, and resolves to their bodies. */
export async function takeAll(channel, queue) {
  const bodies = [];
  for (;;) {
    const message = await channel.get(queue, { noAck: true });
    if (!message) return bodies;
    bodies.push(bodyOf(message));
  }
}

export function send(channel, queue, ...bodies) {
  for (const body of bodies) channel.sendToQueue(queue, Buffer.from(body));
}

export const bodyOf = (message) => message.content.toString();

/** An array that gets the process's warnings as `{ text, code }` while the test runs. They are not printed. */
export function processWarnings(t) {
  const warnings = [];
  t.mock.method(process, 'emitWarning', (text, { code } = {}) => warnings.push({ text, code }));
  return warnings;
}
