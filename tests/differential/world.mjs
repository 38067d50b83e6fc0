// What exists on the broker, as far as the steps and their observations tell. It guides the choice of the next step
// and predicts nothing: a mistake here costs a wasted step or a race, never a wrong expectation.

const valuesOf = (map) => [...map.values()];

export const settles = ({ op }) => ['ack', 'ackAll', 'nack', 'nackAll', 'reject', 'recover'].includes(op);

export class World {
  connections = new Set();
  channels = new Map();
  queues = new Map();
  exchanges = new Map();
  bindings = [];
  #counters = new Map();

  /** `stem1`, then `stem2`, and so on. */
  freshName(stem) {
    this.#counters.set(stem, (this.#counters.get(stem) ?? 0) + 1);
    return `${stem}${this.#counters.get(stem)}`;
  }

  channelsOf(connection) {
    return valuesOf(this.channels).filter((channel) => channel.connection === connection);
  }

  queuesOpenTo(channel) {
    return valuesOf(this.queues).filter(({ owner }) => !owner || owner === channel.connection);
  }

  consumersOf(queue) {
    return valuesOf(this.channels).flatMap((channel) => valuesOf(channel.consumers).filter((c) => c.queue === queue));
  }

  /** The unacked deliveries that a step settles. */
  settledBy({ on, op, args: [tag, multiple] = [] }) {
    const unacked = valuesOf(this.channels.get(on).unacked);
    if (['recover', 'ackAll', 'nackAll'].includes(op)) return unacked;
    return unacked.filter((delivery) => (multiple && op !== 'reject' ? delivery.tag <= tag : delivery.tag === tag));
  }

  /** Takes in a step with its observation. */
  learn(step) {
    if (!step.error) this.#learnAction(step);
    for (const [name, events] of Object.entries(step.events ?? {})) {
      for (const event of events) this.#learnEvent(name, event);
    }
  }

  #learnAction(step) {
    const { on, op, as, args = [], result } = step;
    const channel = this.channels.get(on);
    switch (op) {
      case 'connect':
        return this.connections.add(as);
      case 'createChannel':
      case 'createConfirmChannel':
        return this.channels.set(as, { name: as, connection: on, consumers: new Map(), unacked: new Map() });
      case 'assertQueue':
        return this.#addQueue(result.queue, args[1], channel);
      case 'assertExchange':
        return this.exchanges.set(args[0], { name: args[0], type: args[1], options: args[2] });
      case 'deleteQueue':
        return this.#removeQueue(args[0]);
      case 'deleteExchange':
        return this.#removeExchange(args[0]);
      case 'bindQueue':
      case 'bindExchange':
        return this.bindings.push({ op, args, destination: args[0], source: args[1], key: args[2] });
      case 'unbindQueue':
      case 'unbindExchange':
        return this.#removeBindings((binding) => JSON.stringify(binding.args) === JSON.stringify(args));
      case 'prefetch':
        channel.globalPrefetch = args[1] ? args[0] : 0;
        if (!args[1]) channel.prefetch = args[0];
        return;
      case 'consume': {
        const { consumerTag, ...options } = args[1];
        const queue = this.queues.get(args[0]);
        return channel.consumers.set(consumerTag, { ...options, channel, queue, prefetch: channel.prefetch });
      }
      case 'cancel':
        return this.#removeConsumer(channel, args[0]);
      case 'get':
        if (result && !args[1]?.noAck) this.#addUnacked(channel, result.tag, this.queues.get(args[0]));
        return;
      default:
        if (settles(step)) for (const { tag } of this.settledBy(step)) channel.unacked.delete(tag);
    }
  }

  #learnEvent(name, { event, consumer: consumerTag, tag }) {
    const channel = this.channels.get(name);
    if (event === 'close') return channel ? this.#removeChannel(channel) : this.#removeConnection(name);
    if (event === 'cancel') return channel?.consumers.delete(consumerTag);
    const consumer = channel?.consumers.get(consumerTag);
    if (event === 'deliver' && consumer && !consumer.noAck) this.#addUnacked(channel, tag, consumer.queue);
  }

  #addUnacked(channel, tag, queue) {
    channel.unacked.set(tag, { tag, queue });
  }

  #addQueue(name, options, channel) {
    if (this.queues.has(name)) return;
    const settings = options.arguments;
    this.queues.set(name, {
      name,
      options,
      settings,
      owner: options.exclusive ? channel.connection : undefined,
      quorum: settings['x-queue-type'] === 'quorum',
      limited: 'x-max-length' in settings || 'x-max-length-bytes' in settings,
      mayExpire: settings['x-message-ttl'] === 0,
    });
  }

  #removeConnection(name) {
    this.connections.delete(name);
    for (const queue of valuesOf(this.queues)) if (queue.owner === name) this.#removeQueue(queue.name);
  }

  #removeChannel(channel) {
    for (const tag of [...channel.consumers.keys()]) this.#removeConsumer(channel, tag);
    this.channels.delete(channel.name);
  }

  #removeConsumer(channel, tag) {
    const queue = channel.consumers.get(tag)?.queue;
    channel.consumers.delete(tag);
    if (queue?.options.autoDelete && !this.consumersOf(queue).length) this.#removeQueue(queue.name);
  }

  #removeQueue(name) {
    this.queues.delete(name);
    this.#removeBindings(({ destination }) => destination === name);
  }

  #removeExchange(name) {
    this.exchanges.delete(name);
    this.#removeBindings(({ source, destination }) => source === name || destination === name);
  }

  #removeBindings(matches) {
    const removed = this.bindings.filter(matches);
    this.bindings = this.bindings.filter((binding) => !matches(binding));
    for (const { source } of removed) {
      const unused = !this.bindings.some((binding) => binding.source === source);
      if (unused && this.exchanges.get(source)?.options.autoDelete) this.#removeExchange(source);
    }
  }
}
