// The rows of `npm run bench`. Each plays a function of workloads.mjs, by default the one of its own name.
// The workload `wire` is wire.mjs.
//   options      go to the workload
//   count        messages a run, the same for Leveret and for the peer that the target names
//   peer, times  the target: Leveret's rate is at least `times` that of `peer`
//   also         other peers to show, each with a count that keeps the whole run short
//   onDisk       Leveret runs on `file:` storage
//   onPostgres   Leveret keeps its journal in a PostgreSQL that is started for it
export const ROWS = [
  { name: 'work', count: 300_000, peer: 'smqp', times: 4, also: { RabbitMQ: 40_000 } },
  { name: 'properties', count: 300_000, peer: 'smqp', times: 3, also: { RabbitMQ: 30_000 } },
  { name: 'requeue', count: 300_000, peer: 'smqp', times: 4, also: { RabbitMQ: 30_000 } },
  { name: 'latency', count: 300_000, peer: 'smqp', times: 1, also: { RabbitMQ: 5_000 } },
  { name: 'topic', count: 100_000, peer: 'RabbitMQ', times: 30, also: { smqp: 10_000 } },
  { name: 'backlog', count: 100_000, peer: 'RabbitMQ', times: 30, also: { smqp: 20_000 } },
  // smqp passes bodies by reference, so it has no figure here.
  { name: '64kB', workload: 'work', options: { size: 65536, ahead: 200 }, count: 20_000, peer: 'RabbitMQ', times: 5 },
  { name: 'durable', options: { type: 'quorum' }, onDisk: true, count: 100_000, peer: 'RabbitMQ', times: 20 },
  { name: 'serial', options: { type: 'quorum' }, onDisk: true, count: 3_000, peer: 'RabbitMQ', times: 4 },
  {
    name: 'postgres',
    workload: 'durable',
    options: { type: 'quorum' },
    onDisk: true,
    onPostgres: true,
    count: 100_000,
    peer: 'RabbitMQ',
    times: 3,
  },
  { name: 'wire', count: 400_000, peer: 'RabbitMQ', times: 20 },
  { name: 'wire-16', workload: 'wire', options: { size: 16 }, count: 400_000, peer: 'RabbitMQ', times: 20 },
  {
    name: 'wire-confirm',
    workload: 'wire',
    options: { confirm: 1, type: 'quorum' },
    onDisk: true,
    count: 400_000,
    peer: 'RabbitMQ',
    times: 15,
  },
];
