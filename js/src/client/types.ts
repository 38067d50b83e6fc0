// The client's public types. They have amqplib's names and shapes, so that its users' code compiles unchanged.
// biome-ignore-all lint/suspicious/noExplicitAny: amqplib's users rely on `any` in these places
import type { Buffer } from 'node:buffer';
import type { EventEmitter } from 'node:events';
import type { ConnectionOptions } from 'node:tls';

/** What the broker answers. */
export declare namespace Replies {
  type Empty = Record<never, never>;
  interface PurgeQueue {
    messageCount: number;
  }
  type DeleteQueue = PurgeQueue;
  interface AssertQueue {
    queue: string;
    /** Ready messages only. */
    messageCount: number;
    consumerCount: number;
  }
  interface AssertExchange {
    exchange: string;
  }
  interface Consume {
    consumerTag: string;
  }
  type Cancel = Consume;
}

/** What the calls take. */
export declare namespace Options {
  /** A broker's URL, in parts. */
  interface Connect {
    protocol?: string;
    hostname?: string;
    port?: number;
    username?: string;
    password?: string;
    vhost?: string;
    /** Seconds. 0 turns heartbeats off, and the default is the server's value. */
    heartbeat?: number;
    channelMax?: number;
    frameMax?: number;
    /** The largest frame that the client accepts. 0 is no limit. */
    maxFrameSize?: number;
    locale?: string;
    credentials?: Credentials;
  }
  interface AssertQueue {
    /** True by default. */
    durable?: boolean;
    exclusive?: boolean;
    autoDelete?: boolean;
    /** The named options below override the matching `x-` key in here. */
    arguments?: any;
    messageTtl?: number;
    expires?: number;
    maxLength?: number;
    overflow?: string;
    maxPriority?: number;
    deadLetterExchange?: string;
    deadLetterRoutingKey?: string;
    queueMode?: string;
  }
  interface DeleteExchange {
    ifUnused?: boolean;
  }
  interface DeleteQueue extends DeleteExchange {
    ifEmpty?: boolean;
  }
  interface AssertExchange {
    /** True by default. */
    durable?: boolean;
    autoDelete?: boolean;
    internal?: boolean;
    alternateExchange?: string;
    arguments?: any;
  }
  interface Publish {
    /** Return the message if it reaches no queue. */
    mandatory?: boolean;
    /** Keep the message across a restart, in a durable queue. Wins over `deliveryMode`. */
    persistent?: boolean;
    deliveryMode?: boolean | number;
    /** Milliseconds. */
    expiration?: string | number;
    priority?: number;
    /** More routing keys. Consumers see `CC`, and not `BCC`. */
    CC?: string | string[];
    BCC?: string | string[];
    headers?: any;
    contentType?: string;
    contentEncoding?: string;
    correlationId?: string;
    replyTo?: string;
    messageId?: string;
    timestamp?: number;
    type?: string;
    userId?: string;
    appId?: string;
  }
  interface Get {
    /** Settle each message as it is sent. */
    noAck?: boolean;
  }
  interface Consume extends Get {
    consumerTag?: string;
    exclusive?: boolean;
    priority?: number;
    noLocal?: boolean;
    arguments?: any;
  }
}

/** A way to log in. `credentials` makes these. */
export interface Credentials {
  mechanism: string;
  response(): Buffer;
  username?: string;
  password?: string;
}

/** The second argument of `connect`. What is not listed here goes to the socket. */
export interface SocketOptions extends ConnectionOptions {
  credentials?: Credentials;
  clientProperties?: Record<string, unknown>;
  /** Milliseconds allowed for connecting. */
  timeout?: number;
  noDelay?: boolean;
  keepAlive?: boolean;
  keepAliveDelay?: number;
}

/** The argument of `createChannel`. */
export interface ChannelOptions {
  /** Sets how many publishes may wait to be sent before `publish` returns false. 1024 by default. */
  highWaterMark?: number;
}

/** What every received message says about its way here. */
export interface CommonMessageFields {
  exchange: string;
  routingKey: string;
  deliveryTag: number;
  redelivered: boolean;
}
/** The fields of any received message. */
export interface MessageFields extends CommonMessageFields {
  consumerTag?: string;
  messageCount?: number;
}
/** The fields of a delivery. */
export interface ConsumeMessageFields extends CommonMessageFields {
  consumerTag: string;
}
/** The fields of a message from `get`. */
export interface GetMessageFields extends CommonMessageFields {
  /** How many are still ready. */
  messageCount: number;
}

/** One entry of `x-death`: how often a message died in one queue for one reason. */
export interface XDeath {
  queue: string;
  /** Quorum queues also write `delivery_limit`, which amqplib's type leaves out. */
  reason: 'rejected' | 'expired' | 'maxlen';
  count: number;
  time: { '!': 'timestamp'; value: number };
  exchange: string;
  'routing-keys': string[];
  'original-expiration'?: any;
}

/** A message's headers. */
export interface MessagePropertyHeaders {
  [name: string]: any;
  'x-death'?: XDeath[];
  'x-first-death-queue'?: string;
  'x-first-death-reason'?: string;
  'x-first-death-exchange'?: string;
}

type ScalarProperty =
  Exclude<keyof Options.Publish, 'mandatory' | 'persistent' | 'CC' | 'BCC' | 'headers'> | 'clusterId';

/** Every key is present, and is `undefined` where the publisher set nothing. */
export interface MessageProperties extends Record<ScalarProperty, any> {
  headers: MessagePropertyHeaders | undefined;
}

/** A received message. */
export interface Message {
  fields: MessageFields;
  properties: MessageProperties;
  content: Buffer;
}
/** A message given to a consumer. */
export interface ConsumeMessage extends Message {
  fields: ConsumeMessageFields;
}
/** A message from `get`. */
export interface GetMessage extends Message {
  fields: GetMessageFields;
}

/** What the broker says about itself. */
export interface ServerProperties {
  [name: string]: string | undefined;
  product: string;
  version: string;
  platform: string;
  information: string;
  host: string;
  copyright?: string;
}

/** The connection under a model and its channels. */
export interface Connection {
  readonly serverProperties: ServerProperties;
}

/** An `EventEmitter` whose `on` and `once` know the arguments of these events. */
export interface Emitter<Events extends Record<keyof Events, any[]>> extends EventEmitter {
  on<Name extends keyof Events>(event: Name, listener: (...args: Events[Name]) => void): this;
  on(event: string | symbol, listener: (...args: any[]) => void): this;
  once<Name extends keyof Events>(event: Name, listener: (...args: Events[Name]) => void): this;
  once(event: string | symbol, listener: (...args: any[]) => void): this;
}

/** The events of a connection. */
export interface ConnectionEvents {
  close: [error?: Error];
  error: [error: Error];
  blocked: [reason: string];
  unblocked: [];
  'update-secret-ok': [];
  'handler-error': [error: Error, event: string];
}

/** An open connection. */
export interface ChannelModel extends Emitter<ConnectionEvents> {
  readonly connection: Connection;
  createChannel(options?: ChannelOptions): Promise<Channel>;
  /** A channel on which the broker confirms each publish. */
  createConfirmChannel(options?: ChannelOptions): Promise<ConfirmChannel>;
  updateSecret(newSecret: Buffer, reason: string): Promise<void>;
  /** Sends what is waiting, and closes. Unacked messages go back to their queues. */
  close(): Promise<void>;
}

/** The events of a channel. */
export interface ChannelEvents {
  close: [];
  error: [error: Error];
  drain: [];
  return: [message: Message];
  delivery: [message: ConsumeMessage];
  cancel: [fields: { consumerTag: string }];
  ack: [fields: { deliveryTag: number; multiple: boolean }];
  nack: [fields: { deliveryTag: number; multiple: boolean; requeue: boolean }];
  'handler-error': [error: Error, event: string];
}

/** A channel. A refused call closes it. */
export interface Channel extends Emitter<ChannelEvents> {
  readonly connection: Connection;
  /** Creates the queue, or checks that it exists as described. The broker names it if `queue` is empty. */
  assertQueue(queue?: string, options?: Options.AssertQueue): Promise<Replies.AssertQueue>;
  checkQueue(queue: string): Promise<Replies.AssertQueue>;
  /** Drops the ready messages. */
  purgeQueue(queue: string): Promise<Replies.PurgeQueue>;
  deleteQueue(queue: string, options?: Options.DeleteQueue): Promise<Replies.DeleteQueue>;
  bindQueue(queue: string, source: string, pattern: string, args?: any): Promise<Replies.Empty>;
  unbindQueue(queue: string, source: string, pattern: string, args?: any): Promise<Replies.Empty>;
  /** Creates the exchange, or checks that it exists as described. */
  assertExchange(exchange: string, type: string, options?: Options.AssertExchange): Promise<Replies.AssertExchange>;
  checkExchange(exchange: string): Promise<Replies.Empty>;
  deleteExchange(exchange: string, options?: Options.DeleteExchange): Promise<Replies.Empty>;
  bindExchange(destination: string, source: string, pattern: string, args?: any): Promise<Replies.Empty>;
  unbindExchange(destination: string, source: string, pattern: string, args?: any): Promise<Replies.Empty>;
  /** Copies and accepts the message. After `false`, wait for `drain` before publishing more. */
  publish(exchange: string, routingKey: string, content: Uint8Array, options?: Options.Publish): boolean;
  sendToQueue(queue: string, content: Uint8Array, options?: Options.Publish): boolean;
  /** `onMessage` gets `null` if the broker cancels the consumer. */
  consume(
    queue: string,
    onMessage: (message: ConsumeMessage | null) => void,
    options?: Options.Consume,
  ): Promise<Replies.Consume>;
  cancel(consumerTag: string): Promise<Replies.Cancel>;
  get(queue: string, options?: Options.Get): Promise<GetMessage | false>;
  ack(message: Message, allUpTo?: boolean): void;
  ackAll(): void;
  /** `requeue` is true by default. Without it the message is dead-lettered or dropped. */
  nack(message: Message, allUpTo?: boolean, requeue?: boolean): void;
  nackAll(requeue?: boolean): void;
  reject(message: Message, requeue?: boolean): void;
  /** Limits unacked messages: for each consumer started afterwards, or with `global` for the whole channel. */
  prefetch(count: number, global?: boolean): Promise<Replies.Empty>;
  /** Requeues all of the channel's unacked messages. */
  recover(): Promise<Replies.Empty>;
  close(): Promise<void>;
}

/** Gets `null` once the broker has taken charge of the message, and an error if it has not. */
export type ConfirmCallback = (error: any, ok: Replies.Empty) => void;

/** A channel on which the broker confirms each publish. */
export interface ConfirmChannel extends Channel {
  publish(
    exchange: string,
    routingKey: string,
    content: Uint8Array,
    options?: Options.Publish,
    callback?: ConfirmCallback,
  ): boolean;
  sendToQueue(queue: string, content: Uint8Array, options?: Options.Publish, callback?: ConfirmCallback): boolean;
  /** Waits for every publish so far, and rejects if one is nacked or its confirm is lost. */
  waitForConfirms(): Promise<void>;
}

/** The `recovery` option of `connect`. Times are in milliseconds. */
export interface RecoveryOptions {
  /** False turns recovery off. */
  enabled?: boolean;
  /** The first wait, 100 by default. Each next one is `factor` (2) times as long, up to `maxDelay` (30,000). */
  initialDelay?: number;
  factor?: number;
  maxDelay?: number;
  /** The share by which each wait varies at random. 0.2 by default. */
  jitter?: number;
  /** Replaces the four options above. */
  calculateDelay?: (attempt: number) => number;
  /** Retries in a row before it gives up. No limit by default. */
  maxRetries?: number;
  /** The same, before the first success. */
  initialMaxRetries?: number;
  /** Runs after each connect. Channels and consumers do not come back by themselves, so make them here. */
  setup?: (model: ChannelModel, done: (error?: Error) => void) => unknown;
  /** With false, `connect` resolves before the first attempt. */
  waitForConnect?: boolean;
}

/** The events of a connection with recovery. */
export interface RecoveryEvents extends Omit<ConnectionEvents, 'close'> {
  connect: [model: ChannelModel];
  disconnect: [error: Error];
  'connect-failed': [error: Error];
  'reconnect-scheduled': [info: { attempt: number; delay: number; error: Error }];
  'reconnect-failed': [error: Error];
}

/** A connection that is opened again whenever it is lost. Its calls wait for the next one that is open. */
export interface RecoveringChannelModel
  extends Emitter<RecoveryEvents>,
    Pick<ChannelModel, 'createChannel' | 'createConfirmChannel' | 'updateSecret' | 'close'> {
  /** Resolves at the first success. */
  waitForConnect(): Promise<this>;
}
