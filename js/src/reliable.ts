export { type Forwarder, type ForwardOptions, forward } from './reliable/forward';
export type { Outbox, OutboxCounts } from './reliable/outbox';
export { type ChannelPool, channelPool, type PoolOptions, type PoolStats } from './reliable/pool';
export {
  type PostgresClient,
  type PostgresInbox,
  type PostgresOptions,
  type PostgresPool,
  postgresInbox,
  postgresOutbox,
} from './reliable/postgres';
export type { Relay, RelayEvents, RelayOptions } from './reliable/relay';
export { replayParked } from './reliable/retries';
export type { FailedMessage, NewMessage } from './reliable/rows';
export { type ChannelSource, PublishError, type PublishFailure } from './reliable/sender';
export {
  type SqliteDatabase,
  type SqliteInbox,
  type SqliteOptions,
  sqliteInbox,
  sqliteOutbox,
} from './reliable/sqlite';
export { type Handler, startWorker, type Worker, type WorkerEvents, type WorkerOptions } from './reliable/worker';
