/** Node's `Buffer`, or in a browser the one that message bodies have. */
export { Buffer } from 'node:buffer';
export {
  Broker,
  type BrokerEvents,
  type CheckOptions,
  type LocalConnectOptions,
} from './broker/broker';
export type { InspectOptions } from './broker/inspector';
export type { Listener, ListenOptions } from './broker/listener';
export type { BrokerOptions } from './broker/options';
export type { Life, LifeStep, TraceFilter } from './broker/trace';
export { credentials } from './client/credentials';
export type { DeliverContext, PublishContext } from './client/diagnostics';
export { IllegalOperationError } from './client/errors';
export { connect } from './connect';
export type { EngineName } from './host/engine';
export type { Flaw, OnProgress, StoreReport } from './host/recovery';
export type {
  BrokerStats,
  Drop,
  DropReason,
  Hint,
  QueueInfo,
  SeenMessage,
  UnackedMessage,
  WaitingMessage,
} from './host/reports';
export type * from './protocol/amqplib-types';
export type { Permission, UserOptions } from './server/admin';
export type { Definitions, DefinitionsSource, ImportResult, Skipped } from './server/definitions-file';
export type { Layout, Segment, Storage } from './storage/storage';
