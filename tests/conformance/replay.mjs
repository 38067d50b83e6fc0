import { bytesOf, describeBody, describeError, describeMessage } from './notation.mjs';
import { isObject, mapValues, pick } from './objects.mjs';
import { countEvents, mask } from './observation.mjs';

const RESULT_FIELDS = {
  assertQueue: ['queue', 'messageCount', 'consumerCount'],
  checkQueue: ['queue', 'messageCount', 'consumerCount'],
  deleteQueue: ['messageCount'],
  purgeQueue: ['messageCount'],
  assertExchange: ['exchange'],
  consume: ['consumerTag'],
  cancel: ['consumerTag'],
};
const REPLY_TO = 'amq.rabbitmq.reply-to.';
// How long a step may wait for events that the record says are due.
const PATIENCE_MS = 2000;
const RESOURCE_LOCKED = 405;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const attempt = async (fn) => {
  try {
    return await fn();
  } catch {
    return undefined;
  }
};
const ignoreErrors = (emitter) => {
  emitter.on('error', () => {});
  return emitter;
};
const defaultBytes = (u8) => (globalThis.Buffer ? globalThis.Buffer.from(u8) : u8);

/** One run of one case. `step` performs a step and returns what was seen until the broker fell quiet. */
export class Replay {
  #connect;
  #advance;
  #idle;
  #toBytes;
  #quiet;
  #shape;
  #prefix = `${Math.random().toString(36).slice(2, 9).padEnd(7, 'z')}_`;
  #connections = new Map();
  #channels = new Map();
  #aliases = new Map(); // server-generated name -> placeholder
  #queues = new Set();
  #watched = new Set();
  #owners = new Map(); // exclusive queue -> its connection
  #exchanges = new Set();
  #probe = {};
  #events = {};
  #confirms = {};
  #seen = 0;
  #ended = false;

  constructor({ connect, advance = sleep, idle, toBytes = defaultBytes, quiet = 8, shape = false }) {
    this.#connect = connect;
    this.#advance = advance;
    this.#idle = idle;
    this.#toBytes = toBytes;
    this.#quiet = quiet;
    this.#shape = shape;
  }

  async step(step, expected) {
    if (this.#ended) throw new Error('the case has ended');
    const seen = {};
    const call = this.#prepare(step);
    try {
      const result = await call();
      if (result !== undefined) seen.result = result;
    } catch (error) {
      seen.error = describeError(error);
    }
    if (this.#idle) await this.#settleOnIdle();
    else await this.#settleByPolling(expected ? countEvents(expected) : 0);
    const byName = (o) => Object.fromEntries(Object.entries(o).sort(([a], [b]) => (a < b ? -1 : 1)));
    if (Object.keys(this.#events).length) seen.events = byName(this.#events);
    if (Object.keys(this.#confirms).length) {
      seen.confirms = mapValues(byName(this.#confirms), (c) => mapValues(byName(c), (ns) => ns.sort((a, b) => a - b)));
    }
    this.#events = {};
    this.#confirms = {};
    return mask(this.#normalise(seen), step.skip);
  }

  /** Closes the case's connections and deletes what it declared. */
  async end() {
    this.#ended = true;
    const open = [...this.#connections.values()].filter((c) => c.open);
    await Promise.all(open.map((c) => attempt(() => c.api.close())));
    for (const name of this.#queues) await this.#onProbe((ch) => ch.deleteQueue(name));
    for (const name of this.#exchanges) await this.#onProbe((ch) => ch.deleteExchange(name));
    await attempt(() => this.#probe.connection?.close());
  }

  // Mistakes in the case itself throw here, so that they are never recorded as broker behaviour.
  #prepare({ on, op, as, args: written = [], onDeliver }) {
    if (op === 'wait') return async () => void (await this.#advance(written[0]));
    if (op === 'connect') return async () => this.#addConnection(as, await this.#connect());
    const connection = this.#connections.get(on);
    if (connection) {
      if (op === 'close') return async () => void (await connection.api.close());
      return async () => this.#addChannel(as, connection, await connection.api[op](), op === 'createConfirmChannel');
    }
    const channel = this.#channels.get(on);
    if (!channel) throw new Error(`no open connection or channel is named ${on}`);
    const args = this.#resolve(written);
    switch (op) {
      case 'publish':
      case 'sendToQueue':
        return () => this.#publish(channel, op, written, args);
      case 'ack':
      case 'nack':
      case 'reject':
        return () => void channel.api[op](this.#delivery(channel, args[0]), ...args.slice(1));
      case 'get':
        return async () => {
          const message = await channel.api.get(...args);
          if (!message) return message;
          channel.messages.set(message.fields?.deliveryTag, message);
          return { ...describeMessage(message, this.#shape), messageCount: message.fields?.messageCount };
        };
      case 'consume':
        return () => this.#consume(channel, args, onDeliver);
      default:
        return async () => {
          const reply = await channel.api[op](...args);
          this.#track(channel, op, args, reply);
          return RESULT_FIELDS[op] && pick(reply, RESULT_FIELDS[op]);
        };
    }
  }

  #track(channel, op, [name, options], reply) {
    if (op === 'assertExchange' && name.startsWith(this.#prefix)) this.#exchanges.add(name);
    if (op !== 'assertQueue' || !reply?.queue) return;
    if (!name) this.#alias(reply.queue, 'amq.gen-');
    if (options?.exclusive) this.#owners.set(reply.queue, channel.connection);
    else this.#queues.add(reply.queue);
    // A passive declare would renew an x-expires lease, and is refused on an exclusive queue.
    const hidden = options?.exclusive || options?.expires || options?.arguments?.['x-expires'];
    if (!hidden) this.#watched.add(reply.queue);
    // A quorum queue applies an ack only after a disk write, which no round trip waits for.
    if (options?.arguments?.['x-queue-type'] === 'quorum') this.#quiet = Math.max(this.#quiet, 50);
  }

  #addConnection(name, api) {
    const connection = { api, open: true };
    this.#connections.set(name, connection);
    this.#watchClose(name, connection);
  }

  #addChannel(name, connection, api, confirming) {
    const channel = {
      name,
      connection,
      api,
      confirming,
      open: true,
      messages: new Map(),
      unconfirmed: new Map(),
      published: 0,
    };
    this.#channels.set(name, channel);
    this.#watchClose(name, channel);
    api.on('return', (message) => {
      const event = { event: 'return', code: message.fields?.replyCode, text: message.fields?.replyText };
      Object.assign(event, describeMessage(message, this.#shape));
      const body = JSON.stringify(event.body);
      if (confirming) event.beforeConfirm = [...channel.unconfirmed.values()].includes(body);
      this.#emit(name, event);
    });
  }

  // An 'error' followed by a 'close' is one close event that carries the error.
  #watchClose(name, owner) {
    let failure;
    owner.api.on('error', (error) => {
      failure = { event: 'error', ...describeError(error) };
      this.#emit(name, failure);
    });
    owner.api.on('close', () => {
      owner.open = false;
      if (failure && this.#events[name]?.at(-1) === failure) failure.event = 'close';
      else this.#emit(name, { event: 'close' });
    });
  }

  #emit(name, event) {
    this.#events[name] ??= [];
    this.#events[name].push(event);
    this.#seen++;
  }

  #publish(channel, op, written, args) {
    const at = op === 'publish' ? 2 : 1;
    for (const spec of [written[at]].flat()) {
      const body = this.#toBytes(bytesOf(spec));
      const call = [...args.slice(0, at), body, this.#resolve(written[at + 1] ?? {})];
      if (!channel.confirming) {
        channel.api[op](...call);
        continue;
      }
      const n = ++channel.published;
      channel.unconfirmed.set(n, JSON.stringify(describeBody(body)));
      try {
        channel.api[op](...call, (error) => {
          const outcome = !error ? 'ack' : /closed/i.test(error.message) ? 'lost' : 'nack';
          channel.unconfirmed.delete(n);
          this.#confirms[channel.name] ??= {};
          const confirms = this.#confirms[channel.name];
          confirms[outcome] = [...(confirms[outcome] ?? []), n];
          this.#seen++;
        });
      } catch (error) {
        channel.unconfirmed.delete(n);
        throw error;
      }
    }
  }

  async #consume(channel, [queue, options], onDeliver) {
    const consumer = { tag: options?.consumerTag, reactions: onDeliver?.times ?? Infinity };
    const handler = (message) => {
      if (message === null) return this.#emit(channel.name, { event: 'cancel', consumer: consumer.tag });
      channel.messages.set(message.fields?.deliveryTag, message);
      const event = { event: 'deliver', consumer: message.fields?.consumerTag };
      this.#emit(channel.name, { ...event, ...describeMessage(message, this.#shape) });
      if (onDeliver && !this.#ended && consumer.reactions-- > 0) {
        channel.api[onDeliver.op](message, ...(onDeliver.args ?? []));
      }
    };
    const reply = await channel.api.consume(queue, handler, options);
    if (!consumer.tag && reply?.consumerTag) this.#alias(reply.consumerTag, 'amq.ctag-');
    consumer.tag = reply?.consumerTag;
    return pick(reply, RESULT_FIELDS.consume);
  }

  // 3 is delivery tag 3 of this channel, and "b:3" is the message that channel b got with tag 3.
  #delivery(channel, ref) {
    const [from, tag] = typeof ref === 'string' ? ref.split(':') : [channel.name, ref];
    return (
      this.#channels.get(from).messages.get(Number(tag)) ?? { fields: { deliveryTag: Number(tag) }, properties: {} }
    );
  }

  async #onProbe(fn) {
    const probe = this.#probe;
    try {
      probe.connection ??= ignoreErrors(await this.#connect());
      probe.channel ??= ignoreErrors(await probe.connection.createChannel());
      return await fn(probe.channel);
    } catch {
      probe.channel = undefined;
      return undefined;
    }
  }

  // A round trip through every channel and queue that changes nothing. Returns a digest of the state.
  async #round() {
    const open = [...this.#channels.values()].filter((c) => c.open);
    await Promise.all(open.map((c) => attempt(() => c.api.assertExchange('amq.direct', 'direct', { durable: true }))));
    const counts = [];
    for (const name of this.#watched) {
      const reply = await this.#onProbe((ch) => ch.checkQueue(name));
      if (reply) counts.push(reply.messageCount, reply.consumerCount);
      else this.#watched.delete(name);
    }
    return `${this.#seen} ${counts}`;
  }

  // RabbitMQ deletes a connection's exclusive queues only after it has answered the close.
  async #outwaitOrphans(deadline) {
    for (const [name, owner] of this.#owners) {
      if (owner.open) continue;
      this.#owners.delete(name);
      let isLocked;
      const check = (ch) =>
        ch.checkQueue(name).catch((error) => {
          isLocked = error.code === RESOURCE_LOCKED;
          throw error;
        });
      do {
        isLocked = false;
        await this.#onProbe(check);
        if (isLocked) await sleep(this.#quiet);
      } while (isLocked && Date.now() < deadline);
    }
  }

  // A callback that reacts to an event gives the broker new work, so one idle moment is not enough.
  async #settleOnIdle() {
    let before;
    do {
      before = this.#seen;
      await this.#idle();
    } while (before !== this.#seen && !this.#ended);
  }

  async #settleByPolling(due) {
    const deadline = Date.now() + PATIENCE_MS;
    const waiting = () =>
      countEvents({ events: this.#events, confirms: this.#confirms }) < due ||
      [...this.#channels.values()].some((c) => c.open && c.unconfirmed.size);
    await this.#outwaitOrphans(deadline);
    let before = await this.#round();
    while (!this.#ended) {
      await sleep(this.#quiet);
      const now = await this.#round();
      if (now === before && (!waiting() || Date.now() > deadline)) return;
      before = now;
    }
  }

  #alias(name, stem) {
    if (this.#aliases.has(name)) return;
    this.#aliases.set(name, `${name.startsWith(stem) ? stem : ''}<${this.#aliases.size + 1}>`);
  }

  #resolve(v) {
    if (typeof v === 'string') {
      for (const [name, placeholder] of this.#aliases) if (v === placeholder) return name;
      return v.replaceAll('~', this.#prefix);
    }
    if (Array.isArray(v)) return v.map((item) => this.#resolve(item));
    if (!isObject(v)) return v;
    return '$bytes' in v ? this.#toBytes(bytesOf(v)) : mapValues(v, (item) => this.#resolve(item));
  }

  #normalise(v, key) {
    if (typeof v === 'string') {
      if (key === 'replyTo' && v.startsWith(REPLY_TO)) this.#alias(v, REPLY_TO);
      for (const [name, placeholder] of this.#aliases)
        v = v === name ? placeholder : v.replaceAll(`'${name}'`, `'${placeholder}'`);
      return v.replaceAll(this.#prefix, '~');
    }
    if (Array.isArray(v)) return v.map((item) => this.#normalise(item));
    if (!isObject(v)) return v;
    return mapValues(pick(v, Object.keys(v)), (item, k) => this.#normalise(item, k));
  }
}
