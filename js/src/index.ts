/** Node's `Buffer`, or in a browser the one that message bodies have. */
export { Buffer } from 'node:buffer';
export {
  Broker,
  type BrokerEvents,
  type CheckOptions,
  type LocalConnectOptions,
} from './broker/broker';
export type { InspectOptions } from './broker/inspector';
export type { BrokerOptions } from './broker/options';
export type {
  BrokerStats,
  Drop,
  DropReason,
  Hint,
  QueueInfo,
  SeenMessage,
  UnackedMessage,
  WaitingMessage,
} from './broker/reports';
export type { Life, LifeStep, TraceFilter } from './broker/trace';
export { credentials } from './client/credentials';
export type { DeliverContext, PublishContext } from './client/diagnostics';
export { IllegalOperationError } from './client/errors';
export type * from './client/types';
export { connect } from './connect';
export type { EngineName } from './host/engine';
export type { Permission, UserOptions } from './server/admin';
export type { Definitions, DefinitionsSource, ImportResult, Skipped } from './server/definitions-file';
export type { Listener, ListenOptions } from './server/listener';
export type { Flaw, Survey } from './storage/recovery';
export type { Layout, Segment, Storage } from './storage/storage';
