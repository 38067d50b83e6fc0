// RabbitMQ runs each queue and channel as a process. A step has one outcome as long as no process is fed by two others.
import { deadLetteredTo, publishedTo } from './reach.mjs';
import { settles } from './world.mjs';

const consumedBy = (channel) => [...channel.consumers.values()].map(({ queue }) => queue);
const heldBy = (channel) => [...channel.unacked.values()].map(({ queue }) => queue);
const distinct = (items) => [...new Set(items)];
const hasRepeats = (items) => new Set(items).size < items.length;

const channelEnd = (channel) => ({ queues: distinct([...consumedBy(channel), ...heldBy(channel)]), several: true });

function connectionEnd(world, connection) {
  const owned = [...world.queues.values()].filter((q) => q.owner === connection && deadLetteredTo(world, q).length);
  return { queues: [...world.channelsOf(connection).flatMap((c) => channelEnd(c).queues), ...owned], several: true };
}

function settlement(world, channel, step) {
  const settled = world.settledBy(step);
  const requeueFlag = { nack: 2, nackAll: 0, reject: 1 }[step.op];
  const rejects = requeueFlag !== undefined && !step.args[requeueFlag];
  const released = channel.globalPrefetch ? consumedBy(channel) : [];
  return {
    queues: distinct([...settled.map(({ queue }) => queue), ...released]),
    several: settled.length > 1 || released.length > 0,
    rejects,
    requeues: !rejects && !step.op.startsWith('ack'),
    released,
    freesTwoLimits: released.length > 1 && [...channel.consumers.values()].some(({ prefetch }) => prefetch),
  };
}

/** The queues that a step acts on directly, and whether it sends them several commands. */
function impact(world, step) {
  const channel = world.channels.get(step.on);
  if (!channel) return step.op === 'close' ? connectionEnd(world, step.on) : { queues: [] };
  switch (step.op) {
    case 'close':
      return channelEnd(channel);
    case 'publish':
      return { queues: publishedTo(world, step), several: Array.isArray(step.args[2]), publishes: true };
    case 'get':
    case 'consume':
    case 'purgeQueue':
      return { queues: [world.queues.get(step.args[0])] };
    case 'cancel':
      return { queues: [channel.consumers.get(step.args[0])?.queue] };
    case 'prefetch':
      return { queues: channel.globalPrefetch ? distinct(consumedBy(channel)) : [] };
    default:
      return settles(step) ? settlement(world, channel, step) : { queues: [] };
  }
}

/** The queues that dead letters may reach, once for each way there. */
function deadLetterArrivals(world, sources, { rejects, several, expiresAtOnce }) {
  const arrivals = [];
  const visited = new Set(sources);
  let forks = sources.length > 1;
  for (const queue of visited) {
    const direct = sources.includes(queue) && (rejects || expiresAtOnce);
    if (!(direct || queue.limited || queue.mayExpire || 'x-delivery-limit' in queue.settings)) continue;
    const targets = deadLetteredTo(world, queue);
    forks ||= targets.length > 1;
    for (const target of targets) visited.add(target);
    arrivals.push(...targets);
  }
  // A ring back to the only source is a single line of events, provided that just one command set it off.
  return several || forks ? arrivals : arrivals.filter((queue) => queue !== sources[0]);
}

function raceIn(world, { queues, released = [], ...traits }) {
  const sources = queues.filter((queue) => queue && world.queues.get(queue.name) === queue);
  const deadLettered = deadLetterArrivals(world, sources, traits);
  const touched = [...sources, ...deadLettered];
  if (hasRepeats(touched)) return 'two senders feed one queue';
  if (hasRepeats(touched.flatMap((queue) => distinct(world.consumersOf(queue).map(({ channel }) => channel))))) {
    return 'two queues feed one channel';
  }
  if (traits.requeues && released.length) return 'a requeue races the opening of a global window';
  if (traits.freesTwoLimits) return "a consumer's own window races the opening of a global one";
  const flooded = traits.publishes && traits.several ? sources : [];
  if (flooded.some((queue) => queue.quorum && queue.settings['x-overflow'] === 'reject-publish')) {
    return 'a burst races the notice that a quorum queue is full';
  }
  const settlesItself = (queue) => queue.quorum && world.consumersOf(queue).some((c) => c.noAck && c.prefetch);
  if ([...(traits.several ? sources : []), ...deadLettered].some(settlesItself)) {
    return "a burst races the channel's own acks for a noAck consumer of a quorum queue";
  }
  const expiring = (queue) => queue.quorum && queue.limited && (queue.mayExpire || traits.expiresAtOnce);
  if ([...flooded, ...deadLettered].some(expiring)) return "a burst races a quorum queue's expiry timer";
  return undefined;
}

/** Why the outcome of a move may differ from run to run, or undefined if it cannot. */
export function raceOf(world, { step, mayClose }) {
  const channel = world.channels.get(step.on);
  const expiresAtOnce = step.op === 'publish' && step.args[3].expiration === '0';
  const outcomes = [{ ...impact(world, step), expiresAtOnce }];
  if (mayClose === 'channel') outcomes.push(channelEnd(channel));
  if (mayClose === 'connection') outcomes.push(connectionEnd(world, channel.connection));
  return outcomes.map((outcome) => raceIn(world, outcome)).find(Boolean);
}
