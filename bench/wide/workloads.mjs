// One workload for each feature, against amqplib's promise API. Each takes the rig of play.mjs and its sizes, times
// its work with `rig.timed`, and throws if the result is wrong. It may resolve to a count that it has rounded.
import { body, drive, ledger } from '../workloads.mjs';

const SIZE = 256;
const PREFETCH = 200;
const AHEAD = 2000;
/** A number that no ledger accepts, for a message that must not arrive. */
const STRAY = 2 ** 32 - 1;
const PATIENCE = 60_000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const numberOf = (message) => message.content.readUInt32LE(0);
const range = (length) => Array.from({ length }, (_, n) => n);

function check(isSo, what) {
  if (!isSo) throw new Error(`Wrong result: ${what}`);
}

async function until(isSo, what) {
  const deadline = Date.now() + PATIENCE;
  while (!(await isSo())) {
    check(Date.now() < deadline, what);
    await sleep(1);
  }
}

/** As `ledger`, for callers that judge each arrival themselves. */
function tally(count) {
  const book = { received: 0 };
  book.done = new Promise((resolve, reject) => {
    book.take = (isRight) => {
      if (!isRight) reject(new Error(`Wrong result: arrival ${book.received}`));
      if (++book.received === count) resolve();
      book.wake?.();
    };
  });
  return book;
}

async function openChannel(rig, prefetch = PREFETCH) {
  const channel = await rig.connection.createChannel();
  await channel.prefetch(prefetch);
  return channel;
}

/** Consumes, acking each message on its own. */
function take(channel, queue, onMessage) {
  return channel.consume(queue, (message) => {
    if (message === null) return;
    channel.ack(message);
    onMessage(message);
  });
}

/** Consumes the numbers below `count`, each once. */
async function expectAll(rig, queue, count, size = SIZE) {
  const book = ledger(count, size);
  await take(await openChannel(rig), queue, (message) => book.take(message.content));
  return book;
}

/** Consumes `count` messages. `isRight` judges each, and is told how many came before it. */
async function drain(channel, queue, count, isRight) {
  const book = tally(count);
  await take(channel, queue, (message) => book.take(isRight(message, book.received)));
  await book.done;
}

const isInOrder = (message, place) => numberOf(message) === place;

/** Calls `send(n)` for each n, with respect for back-pressure. */
export async function pour(channel, count, send) {
  for (let n = 0; n < count; n++) {
    if (!send(n)) await new Promise((resolve) => channel.once('drain', resolve));
  }
}

export const holds = (channel, queue, count) =>
  until(async () => (await channel.checkQueue(queue)).messageCount === count, `a queue does not hold ${count}`);

async function filledQueue(rig, count, options, propertiesOf = () => undefined) {
  const { channel } = rig;
  const queue = await rig.queue(options);
  await pour(channel, count, (n) => channel.sendToQueue(queue, body(n, SIZE), propertiesOf(n)));
  await holds(channel, queue, count);
  return queue;
}

export async function fanout(rig, { count, width }) {
  const deliveries = Math.ceil(count / width) * width;
  const exchange = await rig.exchange('fanout');
  const consumer = await openChannel(rig);
  const book = tally(deliveries);
  for (let made = 0; made < width; made++) {
    const queue = await rig.queue();
    let expected = 0;
    await rig.channel.bindQueue(queue, exchange, '');
    await take(consumer, queue, (message) => book.take(numberOf(message) === expected++));
  }
  const send = (n) => n % width === 0 && rig.channel.publish(exchange, '', body(n / width, SIZE));
  await rig.timed(() => drive(book, deliveries, 50 * width, send));
  return deliveries;
}

export async function headers(rig, { count, width }) {
  const { channel } = rig;
  const [exchange, queue] = [await rig.exchange('headers'), await rig.queue()];
  for (const n of range(width)) {
    await channel.bindQueue(queue, exchange, '', { 'x-match': 'all', kind: 'order', tenant: `t${n}` });
  }
  const book = await expectAll(rig, queue, count);
  const send = (n, kind = 'order') =>
    channel.publish(exchange, '', body(n, SIZE), { headers: { kind, tenant: `t${n % width}` } });
  send(STRAY, 'refund');
  await rig.timed(() => drive(book, count, AHEAD, send));
}

export function priorities(rig, { count }) {
  const priorityOf = (n) => (n * 7) % 10;
  // Higher priorities first, and in each the order of publishing.
  const rank = (n) => (9 - priorityOf(n)) * count + n;
  let last = -1;
  const isNext = (message) => {
    const before = last;
    last = rank(numberOf(message));
    return last > before;
  };
  return rig.timed(async () => {
    const queue = await filledQueue(rig, count, { maxPriority: 9 }, (n) => ({ priority: priorityOf(n) }));
    await drain(await openChannel(rig), queue, count, isNext);
  });
}

/**
 * A message's own TTL takes effect at the head of its queue. So between two that last, `count` expire all at once when
 * the first is taken, and nobody has to wait for a clock.
 */
async function expireAtOnce(rig, count, options) {
  const short = { expiration: '1' };
  const lasts = (n) => n === 0 || n === count + 1;
  const queue = await rig.timed(() => filledQueue(rig, count + 2, options, (n) => (lasts(n) ? undefined : short)));
  await sleep(5);
  await holds(rig.channel, queue, count + 2);
  const consumer = await openChannel(rig);
  return () => drain(consumer, queue, 2, (message) => lasts(numberOf(message)));
}

export async function ttl(rig, { count }) {
  await rig.timed(await expireAtOnce(rig, count));
}

export async function deadLetters(rig, { count }) {
  const dead = await rig.queue();
  const storm = await expireAtOnce(rig, count, { deadLetterExchange: '', deadLetterRoutingKey: dead });
  const isDead = (message, place) =>
    numberOf(message) === place + 1 && message.properties.headers['x-death'][0].reason === 'expired';
  const consumer = await openChannel(rig);
  await rig.timed(() => Promise.all([drain(consumer, dead, count, isDead), storm()]));
}

export async function delayed(rig, { count }) {
  const { channel } = rig;
  const exchange = await rig.exchange('x-delayed-message', { arguments: { 'x-delayed-type': 'direct' } });
  const queue = await rig.queue();
  await channel.bindQueue(queue, exchange, 'later');
  const book = await expectAll(rig, queue, count);
  const delayOf = (n) => 1000 * (1 + ((n * 37) % 60));
  await rig.timed(async () => {
    await pour(channel, count, (n) =>
      channel.publish(exchange, 'later', body(n, SIZE), { headers: { 'x-delay': delayOf(n) } }),
    );
    await channel.checkQueue(queue);
    check(book.received === 0, 'a message came before its time');
    await Promise.all([rig.advance(60_000), book.done]);
  });
}

export async function rpc(rig, { count }) {
  const replyTo = 'amq.rabbitmq.reply-to';
  const [client, server, queue] = [rig.channel, await openChannel(rig), await rig.queue()];
  await take(server, queue, ({ content, properties }) =>
    server.sendToQueue(properties.replyTo, content, { correlationId: properties.correlationId }),
  );
  const waiting = [];
  await client.consume(replyTo, (reply) => waiting[reply.properties.correlationId](reply), { noAck: true });
  let calls = 0;
  async function keepCalling(caller) {
    while (calls < count) {
      const n = calls++;
      const reply = await new Promise((resolve) => {
        waiting[caller] = resolve;
        client.sendToQueue(queue, body(n, SIZE), { replyTo, correlationId: String(caller) });
      });
      check(numberOf(reply) === n, 'a reply belongs to another call');
    }
  }
  await rig.timed(() => Promise.all(range(10).map(keepCalling)));
}

export async function get(rig, { count }) {
  const { channel } = rig;
  const queue = await filledQueue(rig, count);
  await rig.timed(async () => {
    for (let n = 0; n < count; n++) {
      const message = await channel.get(queue);
      check(message && numberOf(message) === n, 'get is out of order');
      channel.ack(message);
    }
  });
}

export async function prefetchOne(rig, { count }) {
  const [queue, consumer] = [await filledQueue(rig, count), await openChannel(rig, 1)];
  await rig.timed(() => drain(consumer, queue, count, isInOrder));
}

export async function asyncHandlers(rig, { count }) {
  const [queue, consumer, book] = [await rig.queue(), await openChannel(rig), ledger(count, SIZE)];
  // The handlers share one wait, so that the runtime's timers are not what is measured.
  let turn;
  const nextTurn = () => {
    turn ??= new Promise((resolve) => setImmediate(resolve)).then(() => {
      turn = undefined;
    });
    return turn;
  };
  await consumer.consume(queue, async (message) => {
    if (message === null) return;
    await nextTurn();
    consumer.ack(message);
    book.take(message.content);
  });
  await rig.timed(() => drive(book, count, AHEAD, (n) => rig.channel.sendToQueue(queue, body(n, SIZE))));
}

export async function consumers(rig, { count, width }) {
  const [queue, book, served] = [await rig.queue(), ledger(count, SIZE), new Uint8Array(width)];
  const join = (channel, consumer) =>
    take(channel, queue, (message) => {
      served[consumer] = 1;
      book.take(message.content);
    });
  const joinTen = async (group) => {
    const channel = await openChannel(rig, 10);
    for (const member of range(10)) await join(channel, group * 10 + member);
  };
  await Promise.all(range(width / 10).map(joinTen));
  await rig.timed(() => drive(book, count, AHEAD, (n) => rig.channel.sendToQueue(queue, body(n, SIZE))));
  check(count < width || served.every(Boolean), 'a consumer got nothing');
}

export async function declares(rig, { count }) {
  const { channel } = rig;
  const exchange = await rig.exchange('direct');
  await rig.timed(async () => {
    const queues = [];
    while (queues.length < count) {
      const { queue } = await channel.assertQueue('', { exclusive: true, durable: false });
      await channel.bindQueue(queue, exchange, queue);
      queues.push(queue);
    }
    channel.publish(exchange, queues[0], body(0, SIZE));
    await holds(channel, queues[0], 1);
    for (const queue of queues) {
      const { messageCount } = await channel.deleteQueue(queue);
      check(messageCount === Number(queue === queues[0]), 'a message reached the wrong queue');
    }
  });
}

export async function channels(rig, { count, width }) {
  const queue = await rig.queue();
  const book = await expectAll(rig, queue, count);
  await Promise.all(range(width).map(() => rig.connection.createChannel()));
  await rig.timed(async () => {
    for (let n = 0; n < count; n++) {
      const channel = await rig.connection.createChannel();
      channel.sendToQueue(queue, body(n, SIZE));
      await channel.close();
    }
    await book.done;
  });
}

/** amqplib can encode the class `tx`, but has no calls for it. A reply's number follows its method's. */
const TX = { select: 0x5a000a, commit: 0x5a0014, rollback: 0x5a001e };

export async function transactions(rig, { count }) {
  const [queue, channel] = [await rig.queue(), await rig.connection.createChannel()];
  const tx = (name) => channel.rpc(TX[name], {}, TX[name] + 1);
  const book = await expectAll(rig, queue, count);
  await tx('select');
  channel.sendToQueue(queue, body(STRAY, SIZE));
  await tx('rollback');
  await rig.timed(async () => {
    for (let n = 0; n < count; n++) {
      channel.sendToQueue(queue, body(n, SIZE));
      if (n % 10 === 9 || n === count - 1) await tx('commit');
    }
    await book.done;
  });
}

export async function bodies(rig, { count, size, ahead = AHEAD }) {
  const [queue, book] = [await rig.queue(), tally(count)];
  await take(await openChannel(rig), queue, ({ content }) =>
    book.take(content.length === size && (size === 0 || content.readUInt32LE(size - 4) === book.received)),
  );
  // Both clients copy a body as it is published. Filling a new one each time would take longer than that.
  const content = Buffer.allocUnsafe(size).fill(120);
  const send = (n) => {
    if (size > 0) content.writeUInt32LE(n, size - 4);
    rig.channel.sendToQueue(queue, content);
  };
  await rig.timed(() => drive(book, count, ahead, send));
  // Empty bodies have no number, so only this would show a repeat.
  await holds(rig.channel, queue, 0);
  check(book.received === count, 'a message came twice');
}

const PERSISTENT = { persistent: true };

export async function recovery(rig, { count }) {
  const [queue, publisher] = [await rig.queue(), await rig.connection.createConfirmChannel()];
  await pour(publisher, count, (n) => publisher.sendToQueue(queue, body(n, SIZE), PERSISTENT));
  await publisher.waitForConfirms();
  await rig.shutDown();
  const first = await rig.timed(async () => {
    await rig.boot();
    return rig.channel.get(queue, { noAck: true });
  });
  check(first && numberOf(first) === 0, 'the first message is gone');
  if (count > 1) await drain(await openChannel(rig), queue, count - 1, (message, n) => isInOrder(message, n + 1));
}

/** Below this, a journal in a folder has too little garbage to be worth compacting. */
const COMPACTED_BY = 60e6;

/** Every eighth message stays, so no part of the journal can go until what is left in it has been copied. */
export async function compaction(rig, { count }) {
  const [size, rounds, quorum] = [4096, Math.ceil(count / 8), { arguments: { 'x-queue-type': 'quorum' } }];
  const [kept, passing] = [await rig.queue(quorum), await rig.queue(quorum)];
  const publisher = await rig.connection.createConfirmChannel();
  const [passed, confirmed] = [await expectAll(rig, passing, 7 * rounds, size), tally(8 * rounds)];
  const onConfirm = (error) => confirmed.take(!error);
  const content = body(0, size);
  const send = (n) => {
    const stays = n % 8 === 0;
    content.writeUInt32LE(stays ? n / 8 : n - Math.ceil(n / 8), 0);
    publisher.sendToQueue(stays ? kept : passing, content, PERSISTENT, onConfirm);
  };
  await rig.timed(() => Promise.all([drive(confirmed, 8 * rounds, 500, send), passed.done]));
  if (rig.stored && count * size > COMPACTED_BY) await until(() => rig.stored() < count * size, 'no space came back');
  await drain(await openChannel(rig), kept, rounds, isInOrder);
  return 8 * rounds;
}
