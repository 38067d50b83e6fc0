// Workloads written against amqplib's promise API. Each resolves with { count, seconds } and
// throws if a message is lost, repeated or changed. Every one takes (connection, options).
// biome-ignore-all lint/complexity/noCommaOperator: the targets are stated for this exact code
// biome-ignore-all lint/suspicious/noAssignInExpressions: the same
const turn = () => new Promise((resolve) => setImmediate(resolve));
const unique = (name) => `${name}.${process.pid}.${Math.random().toString(36).slice(2)}`;

/** Checks that the numbers 0..count-1 each arrive once, in bodies of the right size. */
export function ledger(count, size) {
  const seen = new Uint8Array(count);
  const book = { received: 0 };
  book.done = new Promise((resolve, reject) => {
    book.take = (body) => {
      const n = body.readUInt32LE(0);
      if (body.length !== size || n >= count || seen[n]++) reject(new Error(`bad message ${n}`));
      if (++book.received === count) resolve();
      book.wake?.();
    };
  });
  return book;
}

export function body(n, size) {
  const bytes = Buffer.allocUnsafe(size).fill(120);
  bytes.writeUInt32LE(n, 0);
  return bytes;
}

/** Calls send(n) for each n, at most `ahead` in front of the consumer, and times it to the end. */
export async function drive(book, count, ahead, send) {
  const start = performance.now();
  for (let n = 0; n < count; n++) {
    if (n - book.received >= ahead) {
      await new Promise((resolve) => {
        book.wake = () => n - book.received <= ahead / 2 && ((book.wake = undefined), resolve());
      });
    }
    send(n);
  }
  await book.done;
  return { count, seconds: (performance.now() - start) / 1000 };
}

export async function worker(connection, queue, book, prefetch, handle) {
  const channel = await connection.createChannel();
  await channel.prefetch(prefetch);
  await channel.consume(queue, (message) => {
    if (message === null || handle?.(channel, message)) return;
    channel.ack(message);
    book.take(message.content);
  });
}

async function withQueue(channel, options, job) {
  const queue = unique('bench');
  await channel.assertQueue(queue, options);
  const result = await job(queue);
  await channel.deleteQueue(queue);
  return result;
}

/** Publish, deliver, and one ack a message. */
export async function work(connection, { count, size = 256, prefetch = 200, ahead = 2000 }) {
  const channel = await connection.createChannel();
  return withQueue(channel, { durable: true }, async (queue) => {
    const book = ledger(count, size);
    await worker(connection, queue, book, prefetch);
    return drive(book, count, ahead, (n) => channel.sendToQueue(queue, body(n, size)));
  });
}

/** As `work`, with the properties and headers that applications set and read. */
export async function properties(connection, { count, size = 256, prefetch = 200, ahead = 2000 }) {
  const channel = await connection.createChannel();
  return withQueue(channel, { durable: true }, async (queue) => {
    const book = ledger(count, size);
    await worker(connection, queue, book, prefetch, (_, { content, properties: got }) => {
      const n = content.readUInt32LE(0);
      if (got.messageId !== `m${n}` || got.headers.attempt !== n % 5) throw new Error('bad properties');
    });
    return drive(book, count, ahead, (n) =>
      channel.sendToQueue(queue, body(n, size), {
        contentType: 'application/json',
        messageId: `m${n}`,
        headers: { tenant: 'acme', attempt: n % 5 },
      }),
    );
  });
}

/** Every fourth delivery is nacked once and comes back. */
export async function requeue(connection, { count, size = 256, prefetch = 200, ahead = 2000 }) {
  const channel = await connection.createChannel();
  return withQueue(channel, { durable: true }, async (queue) => {
    const book = ledger(count, size);
    await worker(connection, queue, book, prefetch, (consumer, message) => {
      if (message.fields.redelivered || message.content.readUInt32LE(0) % 4) return false;
      consumer.nack(message);
      return true;
    });
    return drive(book, count, ahead, (n) => channel.sendToQueue(queue, body(n, size)));
  });
}

/** A topic exchange with many wildcard bindings, and a new routing key for each message. */
export async function topic(connection, { count, size = 256, bindings = 1000, ahead = 2000 }) {
  const channel = await connection.createChannel();
  const exchange = unique('topic');
  await channel.assertExchange(exchange, 'topic', { durable: false, autoDelete: true });
  return withQueue(channel, { durable: true }, async (queue) => {
    for (let b = 0; b < bindings; b++) await channel.bindQueue(queue, exchange, `shop.${b}.*.#`);
    const book = ledger(count, size);
    await worker(connection, queue, book, 200);
    return drive(book, count, ahead, (n) =>
      channel.publish(exchange, `shop.${n % bindings}.order.${n}`, body(n, size)),
    );
  });
}

/** Persistent messages, each confirmed and acked. `type` is RabbitMQ's x-queue-type. */
export async function durable(connection, { count, size = 256, ahead = 2000, type = 'classic' }) {
  const channel = await connection.createConfirmChannel();
  return withQueue(channel, { durable: true, arguments: { 'x-queue-type': type } }, async (queue) => {
    const book = ledger(count, size);
    await worker(connection, queue, book, 200);
    const start = performance.now();
    let confirmed = 0;
    let wake;
    const onConfirm = (error) => {
      if (error) throw error;
      confirmed++;
      wake?.();
    };
    for (let n = 0; n < count; n++) {
      while (n - confirmed >= ahead) await new Promise((resolve) => (wake = resolve));
      channel.sendToQueue(queue, body(n, size), { persistent: true }, onConfirm);
    }
    await Promise.all([channel.waitForConfirms(), book.done]);
    return { count, seconds: (performance.now() - start) / 1000 };
  });
}

/** As `durable`, waiting for each confirm before the next publish. */
export const serial = (connection, options) => durable(connection, { ...options, ahead: 1 });

/** One message in flight: the inverse is the time from publish to delivery. */
export const latency = (connection, options) => work(connection, { ...options, ahead: 1 });

/** Fill a queue with no consumer, then drain it. */
export async function backlog(connection, { count, size = 256 }) {
  const channel = await connection.createChannel();
  return withQueue(channel, { durable: true }, async (queue) => {
    const start = performance.now();
    for (let n = 0; n < count; n++) {
      channel.sendToQueue(queue, body(n, size));
      if (n % 2000 === 0) await turn();
    }
    const book = ledger(count, size);
    await worker(connection, queue, book, 200);
    await book.done;
    return { count, seconds: (performance.now() - start) / 1000 };
  });
}
