// The rows of `npm run bench -- wide`. Each plays a function of workloads.mjs, by default the one of its own name.
//   counts   operations a run at the usual size: `usual`, unless the route has a count of its own
//   width    how many queues, bindings, consumers or channels. It grows with the count.
//   options  go to the workload
//   peer     what RabbitMQ plays instead
//   needs    'disk': durable storage. 'clock': a ManualClock. 'amqplib': that client, and so a socket.
const bodies = (name, options, counts) => ({ name, workload: 'bodies', options, counts });

export const WIDE_ROWS = [
  { name: 'fanout', width: 100, counts: { usual: 150_000, RabbitMQ: 20_000 } },
  { name: 'headers', width: 100, counts: { usual: 50_000, RabbitMQ: 5_000 } },
  { name: 'priorities', counts: { usual: 60_000, RabbitMQ: 8_000 } },
  { name: 'ttl', counts: { usual: 80_000, RabbitMQ: 20_000 } },
  { name: 'dead-letters', workload: 'deadLetters', counts: { usual: 20_000, RabbitMQ: 5_000 } },
  { name: 'delayed', peer: 'deadLetters', needs: 'clock', counts: { usual: 40_000, RabbitMQ: 5_000 } },
  { name: 'rpc', counts: { usual: 25_000, tcp: 6_000, RabbitMQ: 4_000 } },
  { name: 'get', counts: { usual: 30_000, tcp: 2_000, RabbitMQ: 2_500 } },
  { name: 'prefetch-1', workload: 'prefetchOne', counts: { usual: 40_000, tcp: 2_000, RabbitMQ: 3_000 } },
  { name: 'async', workload: 'asyncHandlers', counts: { usual: 80_000, RabbitMQ: 15_000 } },
  { name: 'consumers', width: 1000, counts: { usual: 80_000, RabbitMQ: 10_000 } },
  { name: 'declares', counts: { usual: 6_000, tcp: 600, RabbitMQ: 100 } },
  { name: 'channels', width: 100, counts: { usual: 5_000, tcp: 800, RabbitMQ: 500 } },
  { name: 'transactions', needs: 'amqplib', counts: { usual: 6_000, RabbitMQ: 6_000 } },
  bodies('0B', { size: 0 }, { usual: 200_000, RabbitMQ: 20_000 }),
  bodies('4kB', { size: 4000 }, { usual: 25_000, rust: 8_000, tcp: 15_000, RabbitMQ: 10_000 }),
  // So few messages make a run's start count, so both sides get the same number.
  bodies('1MB', { size: 1e6, ahead: 16 }, { usual: 100, rust: 32, RabbitMQ: 100 }),
  bodies('16MB', { size: 16e6, ahead: 2 }, { usual: 6, rust: 2, RabbitMQ: 6 }),
  // The same count on every route, because a start has a fixed cost.
  { name: 'recovery', needs: 'disk', counts: { usual: 40_000, RabbitMQ: 40_000 } },
  { name: 'compaction', needs: 'disk', counts: { usual: 16_000, chromium: 4_000, RabbitMQ: 4_000 } },
];
