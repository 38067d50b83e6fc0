// Everything that touches the broker. Each rule that the page shows is the broker's: this only asks, and tells.
import { Broker } from 'leveret';

const JOBS = 'jobs';
const DEAD = 'dead';
const SAVED = 'leveret playground';

const DEATHS = {
  rejected: 'it was nacked without requeue',
  expired: 'it was still ready when its TTL ran out',
  maxlen: 'the queue was over its length limit, and the oldest ready message goes first',
};

export const numberOf = (message) => `#${message.properties.messageId}`;
export const deathOf = (message) => message.properties.headers['x-first-death-reason'];
const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

export class Playground {
  /** Each has a connection of its own, as a separate process would. */
  consumers = new Map();
  /** What the broker does not keep. The TTL and the length limit are the queue's. */
  saved = { prefetch: 2, consumers: ['A'], published: 0, ...JSON.parse(localStorage.getItem(SAVED)) };
  toldDead = new Set();

  /** @param tell Takes a sentence about what has happened. */
  static async open(tell) {
    const playground = new Playground();
    playground.tell = tell;
    playground.broker = await Broker.open('indexeddb:playground');
    await playground.start();
    return playground;
  }

  async start() {
    const { messages, wasClean } = this.broker.recovered;
    this.channel = await (await this.broker.connect()).createConfirmChannel();
    await this.channel.assertQueue(DEAD, { maxLength: 100 });
    if (!(await this.jobs())) await this.declare({});
    this.toldDead = new Set((await this.broker.peek(DEAD)).map(numberOf));
    if (messages === 0) this.tell('Publish a few messages, and then ack one, nack one, or kill its consumer.');
    else this.tell(`${plural(messages, 'message')} came back from IndexedDB.`);
    if (messages > 0 && !wasClean) this.tell('A reload is a crash to the broker, so it marks them all as redelivered.');
    for (const name of this.saved.consumers) await this.startConsumer(name);
  }

  async publish(text) {
    const messageId = String(this.saved.published + 1);
    this.save({ published: Number(messageId) });
    this.tell(`You published #${messageId}.`);
    await this.send(new TextEncoder().encode(text || `job ${messageId}`), messageId);
    const isWaiting = (await this.broker.peek(JOBS)).some(({ properties }) => properties.messageId === messageId);
    const why = this.consumers.size === 0 ? 'there is no consumer' : 'every consumer is at its prefetch';
    this.tell(`#${messageId} is confirmed: it is on disk.${isWaiting ? ` It waits, because ${why}.` : ''}`);
  }

  /** @param action `ack`, `requeue` or `reject` */
  settle(name, deliveryTag, action) {
    const consumer = this.consumers.get(name);
    const message = consumer?.held.get(deliveryTag);
    // A second click can come before the page has caught up, and a second ack would close the channel.
    if (!message) return;
    consumer.held.delete(deliveryTag);
    if (action === 'ack') consumer.channel.ack(message);
    else consumer.channel.nack(message, false, action === 'requeue');
    const number = numberOf(message);
    if (action === 'ack') this.tell(`${name} acked ${number}, so the broker has forgotten it.`);
    if (action === 'requeue')
      this.tell(`${name} nacked ${number} with requeue, so it went back to its old place in the queue.`);
  }

  async addConsumer() {
    const name = [...'ABCDEF'].find((letter) => !this.consumers.has(letter));
    if (!name) return this.tell('This page has room for six consumers.');
    this.tell(`Consumer ${name} has subscribed.`);
    await this.startConsumer(name);
    this.save({ consumers: [...this.consumers.keys()] });
  }

  async kill(name) {
    if (!this.consumers.has(name)) return;
    const held = [...this.consumers.get(name).held.values()].map(numberOf);
    const result =
      held.length > 0
        ? `It never acked ${held.join(', ')}, so the broker requeued ${held.length > 1 ? 'them' : 'it'}.`
        : 'It held nothing.';
    this.tell(`Consumer ${name} is gone. ${result}`);
    await this.stopConsumer(name);
    this.save({ consumers: [...this.consumers.keys()] });
  }

  async purge() {
    const { messageCount } = await this.channel.purgeQueue(DEAD);
    this.tell(`Purged ${plural(messageCount, 'dead letter')}.`);
  }

  /** Each setting is a number, or 0 for none. */
  async settings() {
    const { 'x-message-ttl': ttl = 0, 'x-max-length': limit = 0 } = (await this.jobs()).arguments;
    return { prefetch: this.saved.prefetch, ttl: ttl / 1000, limit };
  }

  async apply({ prefetch, ttl, limit }) {
    const old = await this.settings();
    const isNewQueue = ttl !== old.ttl || limit !== old.limit;
    if (prefetch !== old.prefetch) {
      this.save({ prefetch });
      this.tell(
        `A consumer now gets ${prefetch ? `no more while it holds ${prefetch}` : 'everything at once'}. It keeps what it has.`,
      );
      for (const { channel } of this.consumers.values()) await channel.prefetch(prefetch, true);
    } else if (!isNewQueue) {
      this.tell('Those are the settings already.');
    }
    if (isNewQueue) await this.replaceQueue({ ttl, limit });
  }

  /** Where every message is now, by the broker's account. */
  async look() {
    const { broker } = this;
    await broker.idle();
    const [jobs, ready, unacked, dead] = await Promise.all([
      this.jobs(),
      broker.peek(JOBS),
      broker.unacked(JOBS),
      broker.peek(DEAD),
    ]);
    for (const message of dead.filter((one) => !this.toldDead.has(numberOf(one)))) {
      this.tell(`${numberOf(message)} was dead-lettered, because ${DEATHS[deathOf(message)]}.`);
    }
    this.toldDead = new Set(dead.map(numberOf));
    const consumers = [...this.consumers.keys()]
      .sort()
      .map((name) => ({ name, held: unacked.filter(({ consumerTag }) => consumerTag === name) }));
    const counts = { ready: jobs.ready, unacked: jobs.unacked, dead: dead.length };
    return { counts, ready, consumers, dead, prefetch: this.saved.prefetch };
  }

  async jobs() {
    return (await this.broker.queues()).find(({ name }) => name === JOBS);
  }

  declare({ ttl, limit }) {
    return this.channel.assertQueue(JOBS, {
      deadLetterExchange: '',
      deadLetterRoutingKey: DEAD,
      messageTtl: ttl * 1000 || undefined,
      maxLength: limit || undefined,
    });
  }

  send(body, messageId) {
    this.channel.sendToQueue(JOBS, body, { persistent: true, messageId });
    return this.channel.waitForConfirms();
  }

  async replaceQueue(settings) {
    const names = [...this.consumers.keys()];
    const all = { limit: Infinity };
    const messages = (await Promise.all([this.broker.unacked(JOBS, all), this.broker.peek(JOBS, all)])).flat();
    // The queue goes first, or what the consumers give back would meet its old TTL and limit.
    await this.channel.deleteQueue(JOBS);
    await Promise.all(names.map((name) => this.stopConsumer(name)));
    await this.declare(settings);
    const moved = messages.length > 0 ? `, and published its ${plural(messages.length, 'message')} again` : '';
    this.tell(`A queue's TTL and length limit are fixed, so the page declared it anew${moved}.`);
    for (const name of names) await this.startConsumer(name);
    await Promise.all(messages.map(({ content, properties }) => this.send(content, properties.messageId)));
  }

  async startConsumer(name) {
    const connection = await this.broker.connect();
    const channel = await connection.createChannel();
    const held = new Map();
    this.consumers.set(name, { connection, channel, held });
    // A channel's prefetch, unlike a consumer's, can change while it consumes.
    await channel.prefetch(this.saved.prefetch, true);
    const onMessage = (message) => {
      // The broker sends null when the queue is deleted.
      if (!message) return;
      held.set(message.fields.deliveryTag, message);
      this.tell(
        `${numberOf(message)} went to ${name}${message.fields.redelivered ? ', marked redelivered' : ''}, since ${name} had room.`,
      );
    };
    await channel.consume(JOBS, onMessage, { consumerTag: name });
  }

  stopConsumer(name) {
    const { connection } = this.consumers.get(name);
    this.consumers.delete(name);
    return connection.close();
  }

  save(changes) {
    localStorage.setItem(SAVED, JSON.stringify(Object.assign(this.saved, changes)));
  }
}
