// What the stores of make.mjs hold. None of it depends on the Leveret that reads them.
import assert from 'node:assert/strict';
import { range, START } from '../store.mjs';
import { BACKLOG, EXCHANGE_TYPES, IMPORTED, LARGE, PROPERTIES, WORKER } from './inputs.mjs';
import { ADDED, NOW, ROUTES, TAKEN } from './tour.mjs';

const DELAYED = ['delayed 30000', 'delayed 90000'];
const QUORUM = { 'x-queue-type': 'quorum' };
const deadLettersTo = (key) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': key });
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

function message(body, { properties, ...rest } = {}) {
  return {
    body,
    exchange: '',
    redelivered: false,
    properties: { headers: {}, deliveryMode: 2, ...properties },
    ...rest,
  };
}

function deadLetter(body, queue, reason, { diedAt = START, ...rest } = {}) {
  const time = { '!': 'timestamp', value: diedAt / 1000 };
  const all = { 'x-death': [{ count: 1, reason, queue, time, exchange: '', 'routing-keys': [queue] }] };
  for (const which of ['first', 'last']) {
    for (const [key, value] of Object.entries({ exchange: '', queue, reason })) all[`x-${which}-death-${key}`] = value;
  }
  return message(body, { deadLettered: true, properties: { headers: all }, ...rest });
}

/** Each queue's arguments and ready messages. A routing key is the queue's name unless it is given. */
function queuesOf({ version, ending }) {
  const AGAIN = { redelivered: true };
  const shared = (number, rest) => message(`shared ${number}`, { exchange: 'fanout', routingKey: '', ...rest });
  const copied = message('copied', { routingKey: 'copied', properties: { headers: { CC: ['cc'] } } });
  const queues = {
    backlog: [{}, message('1', AGAIN), message('3', AGAIN), ...range(BACKLOG - 3, 4).map((n) => message(`${n}`))],
    bcc: [{}, copied],
    capped: [{}, message('capped 1'), message('capped 2')],
    cc: [{}, copied],
    copied: [{ 'x-dead-letter-exchange': 'copies' }, copied],
    counted: [{ ...QUORUM, 'x-delivery-limit': 2, ...deadLettersTo('quorum') }, message('returned twice', AGAIN)],
    dead: [
      {},
      deadLetter('pushed out', 'capped', 'maxlen'),
      deadLetter('rejected survivor', 'survivors', 'rejected', AGAIN),
    ],
    'declared-again': [{ 'x-single-active-consumer': true }, message('after the purge')],
    expiring: [
      { 'x-expires': 86_400_000, 'x-message-ttl': 120_000, ...deadLettersTo('dead') },
      message('own TTL', { expiresIn: 59_000, properties: { expiration: '60000' } }),
      message('queue TTL', { expiresIn: 119_000 }),
    ],
    'fan-1': [{}, shared(1), shared(2)],
    'fan-2': [{}, shared(2)],
    'fan-3': [{}, shared(1, AGAIN), shared(2)],
    orders: [{}, message('order')],
    priorities: [
      { 'x-max-priority': 5 },
      ...[5, 9, 2, 0].map((priority) => message(`priority ${priority}`, { properties: { priority } })),
    ],
    quorum: [
      QUORUM,
      deadLetter('past its limit', 'counted', 'delivery_limit'),
      deadLetter('rejected once', 'counted', 'rejected'),
      message('transient in a quorum queue', { properties: { deliveryMode: 1 } }),
    ],
    routed: ending === 'half-opened' ? [{}, message('in the spare')] : [{}],
    shapes: [
      {},
      message('every property', { expiresIn: 3_599_000, properties: PROPERTIES }),
      message(''),
      message(LARGE),
    ],
    survivors: [deadLettersTo('dead'), message('survivor', AGAIN)],
    unacked: [QUORUM, message('unacked', AGAIN)],
  };
  if (version === 1) return queues;
  const atLeastOnce = { 'x-dead-letter-strategy': 'at-least-once', 'x-overflow': 'reject-publish' };
  return {
    ...queues,
    careful: [
      { ...QUORUM, ...atLeastOnce, 'x-dead-letter-exchange': 'missing' },
      ...(ending === 'closed' ? [] : [message('parked')]),
    ],
    // This dead letter gets its headers when the first opening finds room for it.
    failed: [
      {},
      deadLetter('awaits disk', 'failing', 'rejected', { diedAt: NOW, exchange: 'failures', routingKey: 'failing' }),
    ],
    failing: [{ 'x-dead-letter-exchange': 'failures' }],
    spilled: [{}, message('among transients')],
    suspects: [{ ...QUORUM, 'x-delivery-limit': 5 }, message('first', AGAIN), message('second', AGAIN)],
    unmarked: [{}, { ...message('no delivery mode'), properties: { headers: {} } }],
  };
}

/** The ready messages by queue, as `look` lists them at the first opening. */
export function messagesOf(store) {
  return mapValues(queuesOf(store), ([, ...messages], routingKey) =>
    messages.map((one) => ({ routingKey, ...one, redelivered: one.redelivered || store.ending !== 'closed' })),
  );
}

function definitionsOf(store) {
  const exchange = (name, type, rest) => ({ name, type, auto_delete: false, internal: false, arguments: {}, ...rest });
  const exchanges = [
    ...EXCHANGE_TYPES.map((type) => exchange(type, type)),
    exchange('inner', 'fanout', { auto_delete: true, internal: true }),
    exchange('first-choice', 'direct', { arguments: { 'alternate-exchange': 'inner' } }),
    exchange('by-policy', 'direct'),
    exchange('later', 'x-delayed-message', { arguments: { 'x-delayed-type': 'direct' } }),
    exchange('copies', 'direct'),
    ...(store.version === 1 ? [] : [exchange('failures', 'fanout')]),
  ];
  const bindings = [
    ['amq.direct', 'routed', 'built-in'],
    ['direct', 'routed', 'key'],
    ...[1, 2, 3].map((number) => ['fanout', `fan-${number}`, '']),
    ['topic', 'routed', 'order.#'],
    ['topic', 'inner', '*.inner', { destination_type: 'exchange' }],
    ['headers', 'routed', '', { arguments: { 'x-match': 'any', size: 1, colour: 'red' } }],
    ['inner', 'routed', ''],
    ['later', 'routed', 'key'],
    ['copies', 'cc', 'cc'],
    ['copies', 'bcc', 'bcc'],
  ];
  return {
    vhosts: ['/', 'empty', 'shop'].map((name) => ({ name })),
    users: [...IMPORTED.users, { name: WORKER.name, hashing_algorithm: 'leveret_scrypt', tags: WORKER.options.tags }],
    permissions: [...IMPORTED.permissions, { user: WORKER.name, vhost: 'shop', ...WORKER.options.permissions.shop }],
    policies: IMPORTED.policies,
    exchanges: exchanges.map((one) => ({ vhost: '/', durable: true, ...one })),
    queues: Object.entries(queuesOf(store)).map(([name, [given]]) => {
      const type = given['x-queue-type'] ?? 'classic';
      const vhost = name === 'orders' ? 'shop' : '/';
      return { name, vhost, type, durable: true, auto_delete: false, arguments: { ...given, 'x-queue-type': type } };
    }),
    bindings: bindings.map(([source, destination, routing_key, rest]) => {
      return { vhost: '/', source, destination, destination_type: 'queue', routing_key, arguments: {}, ...rest };
    }),
  };
}

/** The order of definitions is no promise, and the worker's hash has a random salt: a login tests that one. */
export function assertDefinitions(found, store) {
  const users = found.users.map(({ password_hash, ...user }) =>
    user.name === WORKER.name ? user : { password_hash, ...user },
  );
  const keyOf = (one) => [one.name, one.user, one.source, one.destination].join();
  const sorted = (list) => list.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
  for (const [kind, list] of Object.entries(definitionsOf(store))) {
    assert.deepEqual(sorted({ ...found, users }[kind]), sorted(list));
  }
}

function assertLook({ definitions, queues, delayed }, store, messages) {
  assertDefinitions(definitions, store);
  assert.deepEqual(Object.keys(queues).sort(), Object.keys(messages).sort());
  for (const name in messages) assert.deepEqual({ [name]: queues[name] }, { [name]: messages[name] });
  assert.equal(delayed, DELAYED.length);
}

function assertRecovered({ torn, ...recovered }, store, messages, ending) {
  const parked = store.version > 1 && store.ending === 'closed' ? 1 : 0;
  assert.deepEqual(recovered, {
    wasClean: ending === 'closed',
    queues: Object.keys(messages).length,
    messages: Object.values(messages).flat().length + DELAYED.length + parked,
    damage: [],
  });
  // The spare segment mends the batch that was garbled, so whether that counts as torn is left open.
  if (ending !== 'half-opened') assert.equal(torn !== undefined, ending === 'torn');
}

function afterTraffic(messages) {
  const added = range(ADDED, BACKLOG + 1).map((number) => message(`${number}`, { routingKey: 'backlog' }));
  const routed = ROUTES.map(([exchange, routingKey, headers = {}]) =>
    message(`${exchange} ${routingKey}`, { exchange, routingKey, properties: { headers } }),
  );
  return {
    ...messages,
    backlog: [...messages.backlog.slice(TAKEN), ...added],
    routed: [...messages.routed, ...routed],
  };
}

function assertUsedUp({ arrivals, bodies, counts }, store, messages) {
  assert.deepEqual(arrivals, ['routed at 30000', 'dead at 60000', 'routed at 90000', 'dead at 120000']);
  const before = mapValues(messages, (list) => list.map(({ body }) => body));
  assert.deepEqual(bodies, {
    ...before,
    copied: [],
    cc: ['copied', 'copied'],
    bcc: ['copied', 'copied'],
    expiring: [],
    dead: [...before.dead, ...before.expiring],
    routed: [...before.routed, ...DELAYED],
  });
  const ofSuspects = store.version === 1 ? {} : { first: 1 };
  assert.deepEqual(counts, { 'returned twice': 2, 'rejected once': 1, unacked: 1, ...ofSuspects });
}

/** Judges the notes of a `tour` of this store. */
export function assertWhole({ first, second, usedUp, last }, store) {
  const messages = messagesOf(store);
  assertRecovered(first.recovered, store, messages, store.ending);
  assertLook(first, store, messages);

  const later = afterTraffic(messages);
  assertRecovered(second.recovered, store, later, 'closed');
  assertLook(second, store, later);
  assertUsedUp(usedUp, store, later);

  assert.deepEqual([Object.values(last.queues).flat(), last.delayed], [[], 0]);
  assertDefinitions(last.definitions, store);
  assert.deepEqual(last.definitions.users, first.definitions.users);
}
