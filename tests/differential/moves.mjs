// A move proposes a step for a channel, or nothing if it does not apply. `mayClose` says what an error would close.
import { bindingTerms, exchangeOptions, messageOptions, queueOptions, routingKey } from './options.mjs';

const call = (channel, op, args, mayClose) => ({ step: { on: channel.name, op, ...(args && { args }) }, mayClose });

// Favouring one queue makes its messages, consumers and limits meet.
function someQueue(random, queues) {
  return random.chance(0.45) ? queues[0] : random.pick(queues);
}

const usableQueue = ({ random, world, channel }) => someQueue(random, world.queuesOpenTo(channel));

export const connect = ({ world }) => ({ step: { op: 'connect', as: world.freshName('C') } });

export function openChannel({ random, world }, connection = random.pick(world.connections)) {
  const op = random.chance(0.5) ? 'createConfirmChannel' : 'createChannel';
  return connection && { step: { on: connection, op, as: world.freshName('ch') } };
}

export function declareQueue({ random, world, channel }) {
  const name = ['~q1', '~q2', '~q3', '~q4'].find((candidate) => !world.queues.has(candidate));
  if (!name) return undefined;
  const options = queueOptions(random, world, name);
  const serverNamed = options.exclusive && random.chance(0.5);
  return call(channel, 'assertQueue', [serverNamed ? '' : name, options]);
}

export function declareExchange({ random, world, channel }) {
  const name = ['~x1', '~x2', '~x3'].find((candidate) => !world.exchanges.has(candidate));
  const type = random.pick(['direct', 'fanout', 'topic', 'headers']);
  return name && call(channel, 'assertExchange', [name, type, exchangeOptions(random, world)]);
}

export function bind(context) {
  const { random, world, channel } = context;
  const source = random.pick(world.exchanges.values());
  const toExchange = world.exchanges.size > 1 && random.chance(0.3);
  const destination = toExchange ? random.pick(world.exchanges.values()) : usableQueue(context);
  if (!source || !destination) return undefined;
  const args = [destination.name, source.name, ...bindingTerms(random, source.type)];
  return call(channel, toExchange ? 'bindExchange' : 'bindQueue', args);
}

function unbind({ random, world, channel }) {
  const binding = random.pick(world.bindings);
  return binding && call(channel, `un${binding.op}`, binding.args, 'channel');
}

export function publish({ random, world, channel }) {
  const exchange = random.chance(0.4) ? random.pick(world.exchanges.values()) : undefined;
  const key = () => (exchange ? routingKey(random) : (someQueue(random, [...world.queues.keys()]) ?? '~q1'));
  const body = () => world.freshName('m') + (random.chance(0.1) ? '-long' : '');
  const internal = exchange?.options.internal;
  const bodies = !internal && random.chance(0.45) ? Array.from({ length: random.between(2, 4) }, body) : body();
  const args = [exchange?.name ?? '', key(), bodies, messageOptions(random, [key(), key()])];
  return call(channel, 'publish', args, internal && 'channel');
}

function consume(context) {
  const { random, world, channel } = context;
  const consumed = random.pick(channel.consumers.values())?.queue;
  const queue = consumed && random.chance(0.6) ? consumed : usableQueue(context);
  if (!queue) return undefined;
  // The leading letter makes the order of the tags differ from the order of subscription.
  const options = { consumerTag: random.pick('stu') + world.freshName('c') };
  if (random.chance(0.12)) options.noAck = true;
  if (random.chance(0.2)) options.priority = random.pick([-1, 1, 5]);
  if (random.chance(0.04)) options.exclusive = true;
  if (queue.quorum && channel.globalPrefetch) {
    return random.chance(0.1) && call(channel, 'consume', [queue.name, options], 'connection');
  }
  const contested = options.exclusive || world.consumersOf(queue).some(({ exclusive }) => exclusive);
  return call(channel, 'consume', [queue.name, options], contested && 'channel');
}

function cancel({ random, channel }) {
  const tag = random.pick(channel.consumers.keys());
  return tag && call(channel, 'cancel', [tag]);
}

function get(context) {
  const { random, channel } = context;
  const queue = usableQueue(context);
  const refused = queue?.quorum && queue.settings['x-single-active-consumer'];
  if (!queue || (refused && random.chance(0.9))) return undefined;
  return call(channel, 'get', [queue.name, { noAck: random.chance(0.2) }], refused && 'channel');
}

export function prefetch({ random, channel }) {
  return call(channel, 'prefetch', [random.pick([0, 1, 1, 1, 2, 2, 3]), random.chance(0.3)]);
}

function settle({ random, channel }) {
  const tag = random.pick(channel.unacked.keys());
  if (!tag) return undefined;
  const [multiple, requeue] = [random.chance(0.35), random.chance(0.55)];
  return random.weighted([
    [5, call(channel, 'ack', [tag, multiple])],
    [8, call(channel, 'nack', [tag, multiple, requeue])],
    [5, call(channel, 'reject', [tag, requeue])],
    [1, call(channel, 'ackAll')],
    [1, call(channel, 'nackAll', [requeue])],
    [2, call(channel, 'recover')],
  ]);
}

const onQueue = (op) => (context) => {
  const queue = usableQueue(context);
  return queue && call(context.channel, op, [queue.name]);
};

function redeclareQueue(context) {
  const queue = usableQueue(context);
  return queue?.name.startsWith('~') && call(context.channel, 'assertQueue', [queue.name, queue.options]);
}

function deleteQueueIf(context) {
  const queue = usableQueue(context);
  const condition = { [context.random.pick(['ifEmpty', 'ifUnused'])]: true };
  const mayClose = queue?.quorum ? 'connection' : 'channel';
  return queue && call(context.channel, 'deleteQueue', [queue.name, condition], mayClose);
}

function deleteExchange({ random, world, channel }) {
  const name = random.pick(world.exchanges.keys());
  const ifUnused = random.chance(0.4);
  return name && call(channel, 'deleteExchange', [name, { ifUnused }], ifUnused && 'channel');
}

const closeChannel = ({ channel }) => call(channel, 'close');
const closeConnection = ({ channel }) => ({ step: { on: channel.connection, op: 'close' } });

function mistake({ random, world, channel }) {
  const queue = random.pick(['~q1', '~q2', '~q3']);
  const exchange = random.pick(['~x1', '~x2']);
  const locked = [...world.queues.values()].find(({ owner }) => owner && owner !== channel.connection);
  const unknownTag = [random.between(1, 6), 99].find((tag) => !channel.unacked.has(tag));
  const liveTag = random.pick(channel.consumers.keys());
  const refused = (op, ...args) => call(channel, op, args, 'channel');
  return random.pick([
    refused('ack', unknownTag, false),
    refused('reject', unknownTag, true),
    refused('get', '~missing'),
    refused('checkQueue', queue),
    refused('checkExchange', exchange),
    refused('publish', '~missing', 'a', 'lost', {}),
    refused('publish', '', queue, 'lost', { expiration: 'soon' }),
    refused('bindQueue', queue, '~missing', 'a'),
    world.queues.has(queue) && refused('assertQueue', queue, queueOptions(random, world, queue)),
    world.exchanges.has(exchange) && refused('assertExchange', exchange, 'topic', {}),
    locked && refused(random.pick(['get', 'purgeQueue', 'deleteQueue']), locked.name),
    liveTag && call(channel, 'consume', [queue, { consumerTag: liveTag }], 'connection'),
  ]);
}

const whileUnder = (limit, count, move) => (context) => count(context.world) < limit && move(context);

/** `[weight, move]` pairs. Moves that often do not apply weigh more, to make up for it. */
export const MOVES = [
  [26, publish],
  [110, settle],
  [11, consume],
  [9, get],
  [5, prefetch],
  [5, cancel],
  [4, onQueue('checkQueue')],
  [1, onQueue('purgeQueue')],
  [0.6, onQueue('deleteQueue')],
  [0.4, deleteQueueIf],
  [0.6, redeclareQueue],
  [1.5, declareQueue],
  [1, declareExchange],
  [4, bind],
  [1.5, unbind],
  [0.5, deleteExchange],
  [4, whileUnder(4, (world) => world.channels.size, openChannel)],
  [1, whileUnder(2, (world) => world.connections.size, connect)],
  [2.5, closeChannel],
  [0.8, closeConnection],
  [2.5, mistake],
];
