import { availableMemory } from '#platform';
import { refuseUnknownOptions } from '../common/options';
import { randomWords } from '../common/random';
import type { Clock } from '../host/clock';
import type { EngineName } from '../host/engine';
import type { HostOptions, UncheckedOption } from '../host/generated';
import type { OnProgress } from '../host/recovery';

/** The options of `Broker.open`. Sizes are in bytes and times in milliseconds. */
export interface BrokerOptions {
  /** By default native where it loads, and otherwise wasm. */
  engine?: EngineName;
  /** A `ManualClock` from `leveret/testing`. */
  clock?: Clock;
  /** Publishers are blocked while messages take more than this. By default a quarter of the memory, up to 1 GiB. */
  memoryLimit?: number;
  /** The largest body. 16 MiB by default, or 1/32 of the memory if that is less. */
  maxMessageSize?: number;
  /** How deep header and argument tables may nest. 64 by default. */
  maxTableNesting?: number;
  /** How long a consumer may hold a message before its channel is closed. No limit by default. */
  consumerTimeout?: number;
  /** Whether a publish that reaches no queue is acked, as by RabbitMQ and by default, or nacked. */
  unroutable?: 'ack' | 'nack';
  /** Keeps the latest steps of messages' lives for `broker.trace`: this many, or 10,000 with true. Off by default. */
  trace?: boolean | number;
  /** Virtual hosts to create besides `/`. */
  vhosts?: string[];
  /**
   * Whether `guest` may log in from this machine. By default the built-in one may until the broker has a user of its
   * own. True keeps it, and false refuses any user of that name.
   */
  guest?: boolean;
  /** The largest frame that a client may choose. 131,072 by default. */
  frameMax?: number;
  /** The most channels on a connection. 2047 by default. */
  channelMax?: number;
  /** The most connections over networks. 10,000 by default. */
  maxConnections?: number;
  /** How long a client may take from connecting until its connection is open. 10,000 by default. */
  handshakeTimeout?: number;
  /** The heartbeat interval that clients are offered, in seconds. 60 by default, and 0 is none. */
  heartbeat?: number;
  /** Told how many of the bytes that opening has to read have been. It reads all of a store only to migrate it. */
  onProgress?: OnProgress;
}

/** What only the package itself sets. */
export interface InternalOptions {
  /** RabbitMQ's rule: a message with no delivery mode is transient. */
  losesUnmarked?: boolean;
  /** No timer ever fires, so that the store is seen as it was left. */
  isFrozen?: boolean;
}

/** The engine checks these, in `engine/src/options.rs`. */
const ENGINE_OPTIONS = [
  'memoryLimit',
  'maxMessageSize',
  'maxTableNesting',
  'consumerTimeout',
  'unroutable',
  'trace',
  'guest',
  'frameMax',
  'channelMax',
  'maxConnections',
  'handshakeTimeout',
  'heartbeat',
] as const;

/** Checks the options that only the host understands. */
export function checkOptions(options: BrokerOptions): void {
  if (typeof options !== 'object' || options === null) throw new TypeError('The options must be an object');
  refuseUnknownOptions(options, ['engine', 'clock', ...ENGINE_OPTIONS, 'vhosts', 'onProgress']);
  const { engine = 'native', clock, vhosts = [], onProgress } = options;
  if (engine !== 'native' && engine !== 'wasm') throw new TypeError("Option 'engine' must be 'native' or 'wasm'");
  if (clock !== undefined && typeof clock?.alarm !== 'function') {
    throw new TypeError("Option 'clock' must be a ManualClock from 'leveret/testing'");
  }
  if (onProgress !== undefined && typeof onProgress !== 'function') {
    throw new TypeError("Option 'onProgress' must be a function");
  }
  if (!Array.isArray(vhosts) || vhosts.some((name) => typeof name !== 'string')) {
    throw new TypeError("Option 'vhosts' must be an array of names");
  }
}

/** A value of a type that no option has is passed as empty text, so that the engine refuses it by the option's name. */
const unchecked = (value: unknown): UncheckedOption | undefined =>
  ['undefined', 'boolean', 'number', 'string'].includes(typeof value) ? (value as UncheckedOption | undefined) : '';

export function hostOptions(options: BrokerOptions & InternalOptions): HostOptions {
  const [a, b, c, d] = randomWords(4);
  const given = Object.fromEntries(ENGINE_OPTIONS.map((name) => [name, unchecked(options[name])]));
  return { ...given, seed: [a, b, c, d], availableMemory: availableMemory(), losesUnmarked: options.losesUnmarked };
}
