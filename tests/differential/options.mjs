// Random options for queues, exchanges, bindings and messages. Few distinct values, so that they often meet.

// Longer than any run, so that real time plays no part.
const LONG_TTL = 3_600_000;
const KEYS = ['a', 'a', 'b', 'a.b', 'a.b.c', ''];
const PATTERNS = ['a', '#', '*', 'a.*', 'a.#', '#.b', '*.b.#', '#.*.c', ''];

function someHeaders(random, chanceOfEach) {
  const names = ['p', 'q', 'x-r'].filter(() => random.chance(chanceOfEach));
  return Object.fromEntries(names.map((name) => [name, random.pick([1, 1, 1, 'v', null])]));
}

export const routingKey = (random) => random.pick(KEYS);

/** The key of a binding, and its arguments if it has any. */
export function bindingTerms(random, type) {
  if (type === 'headers') {
    const mode = random.pick([undefined, 'all', 'any', 'any', 'all-with-x', 'any-with-x']);
    return ['', { ...(mode && { 'x-match': mode }), ...someHeaders(random, 0.45) }];
  }
  const key = random.pick(type === 'topic' ? PATTERNS : KEYS);
  return random.chance(0.1) ? [key, { note: random.between(1, 2) }] : [key];
}

export function exchangeOptions(random, world) {
  const options = {};
  if (random.chance(0.15)) options.autoDelete = true;
  if (random.chance(0.05)) options.internal = true;
  if (random.chance(0.15)) options.durable = false;
  if (random.chance(0.25)) options.alternateExchange = random.pick(['~x1', '~x2', ...world.exchanges.keys()]);
  return options;
}

function deadLetterArguments(random, world, ownName) {
  if (!world.exchanges.size || random.chance(0.7)) {
    const others = ['~q1', '~q2', ...world.queues.keys()].filter((name) => name !== ownName);
    const queue = random.chance(0.15) ? ownName : random.pick(others);
    return { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue };
  }
  const exchange = { 'x-dead-letter-exchange': random.pick(world.exchanges.keys()) };
  return random.chance(0.5) ? exchange : { ...exchange, 'x-dead-letter-routing-key': routingKey(random) };
}

export function queueOptions(random, world, name) {
  const quorum = random.chance(0.4);
  const settings = quorum ? { 'x-queue-type': 'quorum' } : {};
  if (random.chance(0.65)) Object.assign(settings, deadLetterArguments(random, world, name));
  if (random.chance(0.35)) {
    const byLength = random.chance(0.75);
    if (byLength) settings['x-max-length'] = random.pick([0, 1, 2, 2, 3, 5]);
    if (!byLength || random.chance(0.15)) settings['x-max-length-bytes'] = random.pick([3, 6, 12]);
    const overflow = random.pick([undefined, 'drop-head', 'reject-publish', 'reject-publish', 'reject-publish-dlx']);
    if (overflow) settings['x-overflow'] = overflow;
  }
  if (random.chance(0.15)) settings['x-message-ttl'] = random.pick([0, LONG_TTL]);
  if (random.chance(0.15)) settings['x-single-active-consumer'] = true;
  if (random.chance(0.03)) settings['x-expires'] = LONG_TTL;
  if (quorum && random.chance(0.6)) settings['x-delivery-limit'] = random.pick([-1, 0, 0, 1, 1, 2]);
  if (!quorum && random.chance(0.3)) settings['x-max-priority'] = random.pick([1, 3, 9]);
  const options = { arguments: settings };
  if (quorum) return options;
  if (random.chance(0.08)) options.exclusive = true;
  if (random.chance(0.1)) options.autoDelete = true;
  if (random.chance(0.2)) options.durable = false;
  return options;
}

export function messageOptions(random, otherKeys) {
  const options = {};
  if (random.chance(0.4)) options.priority = random.pick([0, 1, 2, 5, 9, 200]);
  if (random.chance(0.3)) options.mandatory = true;
  if (random.chance(0.3)) options.persistent = true;
  if (random.chance(0.12)) options.expiration = String(random.pick([0, LONG_TTL]));
  if (random.chance(0.08)) options.CC = [random.pick(otherKeys)];
  if (random.chance(0.06)) options.BCC = [random.pick(otherKeys)];
  if (random.chance(0.4)) options.headers = someHeaders(random, 0.6);
  return options;
}
