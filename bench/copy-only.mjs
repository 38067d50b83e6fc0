// No broker at all: each body is copied once into memory that the consumer may keep, and handed over. Whatever copies
// what is published can be no quicker than this.
const BLOCK_SIZE = 64 << 10;

export default async function open() {
  let [block, used, waiting, consumer] = [new ArrayBuffer(0), 0, []];
  const deliver = () => {
    for (const message of waiting.splice(0)) consumer(message);
  };
  const nothing = () => {};
  const channel = {
    assertQueue: nothing,
    deleteQueue: nothing,
    prefetch: nothing,
    ack: nothing,
    consume(_, onMessage) {
      consumer = onMessage;
    },
    sendToQueue(_, body) {
      if (used + body.length > block.byteLength) [block, used] = [new ArrayBuffer(BLOCK_SIZE), 0];
      const content = new body.constructor(block, used, body.length);
      content.set(body);
      used += body.length;
      if (waiting.push({ fields: {}, properties: {}, content }) === 1) Promise.resolve().then(deliver);
    },
  };
  return { connect: () => ({ createChannel: () => channel, close: nothing }), close: nothing };
}
