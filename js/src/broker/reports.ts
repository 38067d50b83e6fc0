// What a broker shows of itself, decoded from `engine/src/reports.rs`.
import { Buffer } from 'node:buffer';
import type { MessageProperties } from '../client/types';
import { readProperties } from '../protocol/messages';
import { Reader } from '../protocol/reader';
import { readEntries } from '../protocol/tables';

/** A queue's state, and its counters since the broker started. */
export interface QueueInfo {
  name: string;
  vhost: string;
  /** Messages that wait for a consumer. */
  ready: number;
  /** Messages that consumers hold. */
  unacked: number;
  consumers: number;
  /** The sum of the ready bodies' sizes. */
  readyBytes: number;
  /** Dead letters that an `at-least-once` queue keeps until their exchange can take them. */
  parked: number;
  type: 'classic' | 'quorum';
  durable: boolean;
  exclusive: boolean;
  autoDelete: boolean;
  arguments: Record<string, unknown>;
  /** The name of the policy that applies. */
  policy?: string;
  enqueued: number;
  delivered: number;
  redelivered: number;
  acked: number;
}

/** A copy of a message inside the broker, shaped like a delivery. */
export interface SeenMessage {
  fields: { exchange: string; routingKey: string };
  properties: MessageProperties;
  content: Buffer;
}

/** A message in a queue. */
export interface WaitingMessage extends SeenMessage {
  fields: { exchange: string; routingKey: string; redelivered: boolean };
  /** Milliseconds of its TTL that are left. */
  expiresIn?: number;
}

/** A message that a consumer holds. */
export interface UnackedMessage extends WaitingMessage {
  /** The client's `connection_name`, or a name that the broker gave it. */
  connection: string;
  channel: number;
  /** Missing for a message from `get`. */
  consumerTag?: string;
  deliveryTag: number;
  /** Milliseconds since its delivery. */
  heldFor: number;
}

/** Why a message was discarded. */
export type DropReason =
  | 'unroutable'
  | 'rejected'
  | 'expired'
  | 'maxlen'
  | 'delivery_limit'
  | 'purged'
  | 'queue_deleted'
  | 'memory_limit'
  | 'disk_limit';

/** A message that the broker discarded. */
export interface Drop extends SeenMessage {
  reason: DropReason;
  /** Why the queue's dead-letter exchange, if it has one, did not save it. */
  deadLetterFailure?: 'no_exchange' | 'no_route' | 'cycle';
  vhost: string;
  /** Missing if it reached none. */
  queue?: string;
}

/** The broker's counters since it started. */
export interface BrokerStats {
  published: number;
  deadLettered: number;
  connectionsOpened: number;
  channelsOpened: number;
  dropped: Record<DropReason, number>;
  /** Bytes that messages take. */
  memoryUsed: number;
  memoryLimit: number;
}

// biome-ignore lint/suspicious/noExplicitAny: the functions below give the engine's answers their types
export type Report = any;

const toBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
const reader = new Reader();

function toMessage({ properties, content, ...fields }: Report): SeenMessage {
  return { fields, properties: readProperties(reader.open(toBuffer(properties), 0)), content: toBuffer(content) };
}

export function toQueue(queue: Report): QueueInfo {
  return { ...queue, arguments: readEntries(reader.open(toBuffer(queue.arguments), 0), queue.arguments.length) };
}

export function toWaiting({ message, redelivered, ...rest }: Report): WaitingMessage {
  return { ...rest, ...toMessage({ ...message, redelivered }) };
}

export function toUnacked({ waiting, ...holder }: Report): UnackedMessage {
  return { ...holder, ...toWaiting(waiting) };
}

export function toDrop({ message, ...cause }: Report): Drop {
  return { ...cause, ...toMessage(message) };
}

export function toStats(stats: Report): BrokerStats {
  return { ...stats, dropped: Object.fromEntries(stats.dropped) };
}
