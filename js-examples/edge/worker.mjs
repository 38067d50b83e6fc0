// Accepts webhooks and passes them on to TARGET_URL, at least once, however unreliable that is.
//
//   POST /webhooks ─▶ webhooks ─▶ TARGET_URL
//                      ▲    │ a failure is dead-lettered        the last failure goes to `failed`
//        after its TTL │    ▼
//                      waiting
import { DurableBroker } from 'leveret/durable-object';

const MAX_ATTEMPTS = 4;
/** Milliseconds. Short, so that there is something to watch. */
const RETRY_DELAY = 1000;
const MAX_BODY = 1 << 20;

const deadLetterTo = (queue) => ({ deadLetterExchange: '', deadLetterRoutingKey: queue });

/** Resolves once the message is on disk. */
const store = (channel, queue, body, properties) =>
  new Promise((resolve, reject) => {
    channel.sendToQueue(queue, body, { ...properties, persistent: true }, (error) =>
      error ? reject(error) : resolve(),
    );
  });

/** The broker counts each trip through the dead-letter queue in the `x-death` header. */
const failuresOf = ({ properties }) =>
  properties.headers?.['x-death']?.find(({ reason }) => reason === 'rejected')?.count ?? 0;

/** The body, or `undefined` as soon as it is too large. */
async function readBody(request) {
  const chunks = [];
  let size = 0;
  for await (const chunk of request.body ?? []) {
    size += chunk.length;
    if (size > MAX_BODY) return undefined;
    chunks.push(chunk);
  }
  return new Blob(chunks).bytes();
}

export class Webhooks {
  constructor(ctx, env) {
    this.env = env;
    this.durable = new DurableBroker(ctx, { setup: (broker) => this.setUp(broker) });
  }

  /** Runs again after each eviction. */
  async setUp(broker) {
    const channel = await (await broker.connect()).createConfirmChannel();
    await channel.assertQueue('webhooks', deadLetterTo('waiting'));
    await channel.assertQueue('waiting', { ...deadLetterTo('webhooks'), messageTtl: RETRY_DELAY });
    await channel.assertQueue('failed');
    await channel.prefetch(6);
    await channel.consume('webhooks', (message) => this.handle(channel, message));
    this.channel = channel;
  }

  async handle(channel, message) {
    const attempt = failuresOf(message) + 1;
    if (await this.forward(message, attempt)) return channel.ack(message);
    if (attempt < MAX_ATTEMPTS) return channel.nack(message, false, false);
    await store(channel, 'failed', message.content, message.properties);
    channel.ack(message);
  }

  async forward({ content, properties }, attempt) {
    const headers = {
      'Content-Type': properties.contentType,
      'Webhook-Id': properties.messageId,
      'Webhook-Attempt': attempt,
    };
    const signal = AbortSignal.timeout(10_000);
    try {
      const response = await fetch(this.env.TARGET_URL, {
        method: 'POST',
        headers,
        body: content,
        signal,
        redirect: 'manual',
      });
      await response.body?.cancel();
      return response.ok;
    } catch (error) {
      console.warn(`Attempt ${attempt} at ${properties.messageId}: ${error.message}`);
      return false;
    }
  }

  async fetch(request) {
    const broker = await this.durable.open();
    if (request.method === 'GET') {
      const queues = await broker.queues();
      return Response.json(Object.fromEntries(queues.map(({ name, ready, unacked }) => [name, ready + unacked])));
    }
    const contentType = request.headers.get('Content-Type') ?? 'application/octet-stream';
    const messageId = crypto.randomUUID();
    const body = await request.bytes();
    try {
      await store(this.channel, 'webhooks', body, { messageId, contentType });
    } catch (error) {
      return new Response(`Not stored: ${error.message}\n`, { status: 503 });
    }
    return Response.json({ id: messageId }, { status: 202 });
  }

  alarm() {
    return this.durable.alarm();
  }
}

async function isAuthorised(request, token) {
  const digest = (text) => crypto.subtle.digest('SHA-256', new TextEncoder().encode(text));
  const given = await digest(request.headers.get('Authorization') ?? '');
  return Boolean(token) && crypto.subtle.timingSafeEqual(given, await digest(`Bearer ${token}`));
}

export default {
  async fetch(request, env) {
    const refuse = (status, text) => new Response(`${text}\n`, { status });
    if (!(await isAuthorised(request, env.TOKEN))) return refuse(401, 'Send the header Authorization: Bearer TOKEN');
    const object = env.WEBHOOKS.getByName('main');
    const route = `${request.method} ${new URL(request.url).pathname}`;
    if (route === 'GET /status') return object.fetch(request);
    if (route !== 'POST /webhooks') return refuse(404, 'There is POST /webhooks, and GET /status');
    if (request.headers.get('Content-Type')?.length > 255) return refuse(400, 'The Content-Type is over 255 bytes');
    const body = await readBody(request);
    return body ? object.fetch(new Request(request, { body })) : refuse(413, `The body is over ${MAX_BODY} bytes`);
  },
};
