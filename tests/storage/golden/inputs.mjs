// What make.mjs puts into the golden stores and the tests look for. The stores are fixed, so these values are too.

export const EXCHANGE_TYPES = ['direct', 'fanout', 'topic', 'headers'];
/** The last number in the queue `backlog`. */
export const BACKLOG = 100;
/** A body that is larger than a segment, and in which no stretch can stand in for another. */
export const LARGE = Array.from({ length: 2200 }, (_, index) => index).join();

export const PROPERTIES = {
  contentType: 'text/plain',
  contentEncoding: 'utf-8',
  headers: { text: 'héllo', number: -7, fraction: 0.5, flag: true, nothing: null, list: [1, 'a'], table: { a: 1 } },
  deliveryMode: 2,
  priority: 3,
  correlationId: 'correlation',
  replyTo: 'replies',
  expiration: '3600000',
  messageId: 'message',
  timestamp: 1_234_567_890,
  type: 'type',
  userId: 'guest',
  appId: 'app',
};

export const WORKER = {
  name: 'worker',
  password: 'correct-horse',
  options: { tags: ['monitoring'], permissions: { shop: { configure: '^orders$', write: '', read: '.*' } } },
};

export const IMPORTED = {
  vhosts: [{ name: 'empty' }],
  users: [
    {
      name: 'imported',
      // RabbitMQ's salted hash of `test12`.
      password_hash: 'kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR',
      hashing_algorithm: 'rabbit_password_hashing_sha256',
      tags: ['administrator'],
    },
  ],
  permissions: [{ user: 'imported', vhost: '/', configure: '.*', write: '.*', read: '.*' }],
  policies: [
    {
      vhost: '/',
      name: 'alternate',
      pattern: '^by-policy$',
      'apply-to': 'exchanges',
      priority: 0,
      definition: { 'alternate-exchange': 'inner' },
    },
    {
      vhost: '/',
      name: 'cap',
      pattern: '^capped$',
      'apply-to': 'queues',
      priority: 3,
      definition: { 'max-length': 2, 'dead-letter-exchange': '', 'dead-letter-routing-key': 'dead' },
    },
  ],
};
