// Generated from the Rust types by `node scripts/generate.mjs`. Do not edit.

/** What an operator asks. A setting is an encoded table, as [`Broker::set`](leveret_core::Broker::set) describes. */
export type AdminRequest =
  | { checkSetting: { setting: Bytes } }
  | { set: { setting: Bytes } }
  | { unset: { setting: Bytes } }
  | 'settings'
  | { user: { name: string } }
  | 'hasOwnUser'
  | { checkLogin: { credentials: Credentials; isLoopback: boolean } }
  | { mayUse: { user: string; vhost: string } }
  | { mayRead: { user: string; vhost: string; queue: string } }
  | { addVhost: { name: string } }
  | { deleteVhost: { name: string } }
  | { importDefinitions: { json: string } }
  | 'exportDefinitions'
  | { replay: ReplayRequest }
  | { replayed: { replay: number } }
  | 'vhosts'
  | 'exchanges'
  | 'bindings'
  | 'connections';

export type BindingReport = {
  source: string;
  vhost: string;
  destination: string;
  destination_type: string;
  routing_key: string;
  arguments: Bytes;
};

/** Encoded AMQP, or a body. */
export type Bytes = Uint8Array;

export type ChannelReport = {
  number: number;
  prefetch_count: number;
  global_prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  confirm: boolean;
  transactional: boolean;
};

export type ConnectionReport = {
  link: number;
  name: string;
  user: string;
  vhost: string;
  state: string;
  auth_mechanism: string;
  timeout: number;
  frame_max: number;
  channel_max: number;
  channels_opened: number;
  channels: Array<ChannelReport>;
};

/** What a client has offered to log in with. */
export type Credentials = {
  /** Who it says it is. */
  user: string;
  /** Missing if its certificate vouches for it. */
  password?: Uint8Array;
};

/** Why a queue's dead-letter exchange did not save a message. */
export type DeadLetterFailure = 'no_exchange' | 'no_route' | 'cycle';

/** Who has an unacked message. */
export type DeliveryReport = {
  /** The client's `connection_name`, or a name that the broker gave it. */
  connection: string;
  /** The channel's number on that connection. */
  channel: number;
  /** Missing for a message from `get`. */
  consumerTag?: string;
  /** What an ack on that channel must name. */
  deliveryTag: number;
  /** Milliseconds since its delivery. */
  heldFor: number;
};

/** A message that the broker discarded. */
export type DropReport = {
  reason: Reason;
  /** Why the queue's dead-letter exchange, if it has one, did not save it. */
  deadLetterFailure?: DeadLetterFailure;
  vhost: string;
  /** Missing if it reached none. */
  queue?: string;
  exchange: string;
  routingKey: string;
  properties: Bytes;
  content: Bytes;
};

export type ExchangeReport = {
  name: string;
  vhost: string;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  internal: boolean;
  arguments: Bytes;
  messages_delayed?: number;
};

/** A stretch of a segment. */
export type Extent = { segment: number; offset: number; length: number };

/** Something that can go wrong between a program and its broker. */
export type Fault = { block: boolean } | { nackPublishes: number } | { loseAcks: number };

/** A stretch of the journal that is not what was written. */
export type Flaw = {
  /** The `id` of the segment that it is in. */
  segment: number;
  /** Bytes from that segment's start. */
  offset: number;
  /** In bytes, or 0 if that is not known. */
  length: number;
  /** What is wrong there, in words. */
  problem: string;
};

/** Advice on a likely mistake in a program that uses the broker. */
export type HintReport = {
  /** The kind of mistake. Match on this, not on `text`. */
  code: Mistake;
  /** What happened, and what to look for. */
  text: string;
  vhost: string;
  /** Missing if it is not about one queue. */
  queue?: string;
  /** The client's `connection_name`, or a name that the broker gave it. */
  connection?: string;
  link?: number;
  /** The channel's number on that connection. */
  channel?: number;
};

/** What a JavaScript host knows of its machine, and the options of `Broker.open` that concern the engine. */
export type HostOptions = {
  seed: [number, number, number, number];
  /** In bytes. The defaults of the memory limit and of the largest message follow from it. */
  availableMemory: number;
  /** RabbitMQ's rule: a message with no delivery mode is transient. */
  losesUnmarked?: boolean;
  memoryLimit?: UncheckedOption;
  maxMessageSize?: UncheckedOption;
  maxTableNesting?: UncheckedOption;
  consumerTimeout?: UncheckedOption;
  unroutable?: UncheckedOption;
  trace?: UncheckedOption;
  guest?: UncheckedOption;
  frameMax?: UncheckedOption;
  channelMax?: UncheckedOption;
  maxConnections?: UncheckedOption;
  handshakeTimeout?: UncheckedOption;
  heartbeat?: UncheckedOption;
};

/** The result of an import. */
export type ImportReport = {
  /** How many entries of each kind are now in effect, whether or not they were before. */
  imported: Imported;
  /** What the file asks for that has no effect here. */
  skipped: Array<Skipped>;
};

/** A count for each list in a file of definitions. */
export type Imported = {
  vhosts: number;
  users: number;
  permissions: number;
  policies: number;
  exchanges: number;
  queues: number;
  bindings: number;
};

/** How a storage wants the journal cut. Sizes are in bytes. */
export type Layout = {
  /** A batch starts a new segment once the last has this size. */
  segmentSize: number;
  /** The unit that a crash can tear, a power of two. 0 if a write is all or nothing. */
  sectorSize: number;
  /** Publishers are blocked when fewer bytes than this are free. Below half of it, their messages are refused. */
  reserve: number;
};

/** What happens to a message in a [`Step`]. */
export type LifeEvent =
  'published' | 'delayed' | 'routed' | 'delivered' | 'acked' | 'requeued' | 'dead_lettered' | 'dropped';

/** The limits that the host applies too. */
export type LimitsReport = {
  handshakeTimeout: number;
  maxConnections: number;
  largestMessage: number;
  memoryLimit: number;
  memoryCeiling: number;
};

/** What the broker says to a login, before any password hash is looked at. */
export type Login = 'builtInGuest' | 'guestHasEnded' | 'refused' | 'checkPassword';

/** A message in a queue, ready or unacked. */
export type MessageReport = {
  exchange: string;
  routingKey: string;
  redelivered: boolean;
  properties: Bytes;
  content: Bytes;
  /** Milliseconds of its TTL that are left. */
  expiresIn?: number;
  /** Set if this broker has dead-lettered it. Any client can write an `x-death` header, but not this. */
  deadLettered?: true;
  delivery?: DeliveryReport;
};

/** What a [`Hint`] is about. */
export type Mistake =
  | 'stalled_consumer'
  | 'requeue_loop'
  | 'dead_letter_lost'
  | 'dead_letter_parked'
  | 'double_ack'
  | 'wrong_channel'
  | 'delay_ignored'
  | 'not_persistent';

/** A time in microseconds, and the last id that the broker had given out by then. */
export type Moment = [number, number];

/**
 * Which messages to list. If some are on disk, there is no answer, and the list comes from [`Listed`](crate::Request::Listed). There
 * is one such list at a time.
 */
export type PeekRequest = { vhost: string; queue: string; limit: number };

/** What the host must read next, in this order. */
export type Plan = {
  /** None of them is empty. */
  extents: Array<Extent>;
  /** The plans before the last are short. They find out where the last must start. */
  isLast: boolean;
};

/** A queue's state, and its counters since the broker started. */
export type QueueReport = {
  name: string;
  vhost: string;
  /** Messages that wait for a consumer. */
  ready: number;
  /** Messages that have been delivered and not settled. */
  unacked: number;
  /** How many are subscribed now. */
  consumers: number;
  /** The sum of the ready bodies' sizes. */
  readyBytes: number;
  /** Dead letters that an `at-least-once` queue keeps until their exchange can take them. */
  parked: number;
  /** From `x-queue-type`. */
  type: QueueType;
  /** Whether it outlives a restart. */
  durable: boolean;
  /** Whether it belongs to one connection, and ends with that. */
  exclusive: boolean;
  /** Whether it is deleted when its last consumer leaves. */
  autoDelete: boolean;
  arguments: Bytes;
  /** The name of the policy that applies. */
  policy?: string;
  /** Messages that it has accepted. */
  enqueued: number;
  /** Deliveries and gets, with the repeated ones. */
  delivered: number;
  /** Those of `delivered` that were repeats. */
  redelivered: number;
  /** Messages that were acknowledged, or delivered with `noAck`. */
  acked: number;
};

/** The value of `x-queue-type`. */
export type QueueType = 'classic' | 'quorum';

/** Why a message left its queue unacknowledged, or never reached one. */
export type Reason =
  | 'unroutable'
  | 'rejected'
  | 'expired'
  | 'maxlen'
  | 'delivery_limit'
  | 'purged'
  | 'queue_deleted'
  | 'memory_limit'
  | 'disk_limit';

/** What a store is read for. */
export type RecoveryMode = 'open' | 'check' | 'salvage';

/** What the host knows of a client on a network. A link without this is trusted. */
export type Remote = {
  /** The name in its verified certificate, with which it may log in as `EXTERNAL`. */
  identity?: string;
};

/** What a replay has done. */
export type ReplayReport = {
  /** How many messages have been moved. */
  replayed: number;
  /** The messages that were passed over, counted by why. */
  left: Record<string, number>;
  /** Why it ended early. */
  stopped?: string;
};

/** Which dead letters to send back. */
export type ReplayRequest = {
  /** The virtual host. */
  vhost: string;
  /** The queue that they are in now. */
  queue: string;
  /** The user whose permissions apply. Without one, none do. */
  user?: string;
  /** The most messages to move. */
  count: number;
  /** Moves only the messages whose `x-death` names this queue, even if a publisher wrote that header. */
  diedIn?: string;
};

/** What a host asks of the engine. After a request that changes something, run a turn. */
export type Request =
  | { openLink: { name: string; remote?: Remote; takesWholeBodies: boolean } }
  | { credentials: { link: number } }
  | { logIn: { link: number; isAccepted: boolean } }
  | 'tick'
  | { hangUp: { link: number } }
  | { closeLink: { link: number } }
  | { forceClose: { link: number; reason: string } }
  | { cut: { link: number } }
  | 'shutDown'
  | { pause: { link?: number; isPaused: boolean } }
  | { pauseTimers: { isPaused: boolean } }
  | 'limits'
  | { reportDrops: { enabled: boolean } }
  | 'drops'
  | 'hints'
  | 'trace'
  | 'stats'
  | 'queues'
  | { queue: { vhost: string; name: string } }
  | { peek: PeekRequest }
  | { unacked: PeekRequest }
  | 'listed'
  | 'moment'
  | { hasCaughtUp: Moment }
  | 'isSettling'
  | 'explainRestart'
  | { inject: Fault }
  | { admin: AdminRequest }
  | { storage: StorageRequest };

/** The answer to a request, under that request's name. */
export type Response =
  | 'done'
  | { openLink: number }
  | { credentials: Credentials }
  | { limits: LimitsReport }
  | { drops: Array<DropReport> }
  | { hints: Array<HintReport> }
  | { trace: Array<StepReport> }
  | { stats: StatsReport }
  | { queues: Array<QueueReport> }
  | { queue: QueueReport }
  | { peek: Array<MessageReport> }
  | { unacked: Array<MessageReport> }
  | { listed: Array<MessageReport> }
  | { moment: Moment }
  | { hasCaughtUp: boolean }
  | { isSettling: boolean }
  | { unset: boolean }
  | { settings: Array<Bytes> }
  | { user: Bytes }
  | { hasOwnUser: boolean }
  | { checkLogin: Login }
  | { mayUse: boolean }
  | { mayRead: boolean }
  | { deleteVhost: boolean }
  | { importDefinitions: ImportReport }
  | { exportDefinitions: string }
  | { replay: number }
  | { replayed: ReplayReport }
  | { vhosts: Array<VhostReport> }
  | { exchanges: Array<ExchangeReport> }
  | { bindings: Array<BindingReport> }
  | { connections: Array<ConnectionReport> }
  | { plan: Plan }
  | { finish: StoreReport }
  | { damage: Array<Flaw> }
  | { flush: number }
  | { close: number }
  | { pin: Array<SegmentInfo> };

/** A segment in storage. */
export type SegmentInfo = {
  /** Segments are numbered from 1, with gaps. The highest number of all is the spare segment's. */
  id: number;
  /** Its length in bytes. */
  size: number;
};

/** Something in a file of definitions that has no effect here. */
export type Skipped = {
  /** Such as `queue 'log' in vhost '/'`. */
  what: string;
  /** Why it has no effect. */
  reason: string;
};

/** The broker's counters since it started. */
export type StatsReport = {
  /** Messages that clients have published, routed or not. */
  published: number;
  /** Messages that went on to a dead-letter exchange. */
  deadLettered: number;
  /** Messages that wait in delayed exchanges now. */
  delayed: number;
  /** Dead letters and delayed messages that wait for disk space, in no queue. Missing if there are none. */
  awaitingDisk?: number;
  /** The same for those that wait on disk until a queue which is not durable has memory for them. */
  awaitingMemory?: number;
  /** With those that have closed since. */
  connectionsOpened: number;
  /** With those that have closed since. */
  channelsOpened: number;
  /** Discarded messages, counted whether or not anyone listens for `drop`. */
  dropped: Record<Reason, number>;
  /** What is short now, if anything is. */
  blocked?: 'low on memory' | 'low on disk';
  /** Bytes that messages take. */
  memoryUsed: number;
  /** The `memoryUsed` past which publishers are blocked. */
  memoryLimit: number;
};

/** One thing that happened to a message. It has no body and no headers, so that its size is bounded. */
export type StepReport = {
  step: LifeEvent;
  /** Milliseconds since 1970. */
  at: number;
  /** When a delay ends, in the same way. */
  due?: number;
  /** Names the publish, or one queue's copy of the message. */
  id: number;
  /** In the step that makes a copy, the id of what it is a copy of. Otherwise `id`. */
  origin: number;
  vhost: string;
  /** Missing if the message is in none. */
  queue?: string;
  /** The client's `connection_name`, or a name that the broker gave it. Missing if no client had a part. */
  connection?: string;
  /** The channel's number on that connection. */
  channel?: number;
  /** Who got a delivery. Missing for a `get`. */
  consumerTag?: string;
  /** Why it was dead-lettered or dropped. */
  reason?: Reason;
  /** Why the queue's dead-letter exchange, if it has one, did not save it. */
  deadLetterFailure?: DeadLetterFailure;
  exchange?: string;
  routingKey?: string;
  size?: number;
  messageId?: string;
  correlationId?: string;
};

/**
 * What a host asks about its storage.
 *
 * To open one, send `Recover`. Then ask for a `Plan` and give its bytes to [`STORAGE`](crate::STORAGE), with a `Scan`
 * after each piece, until the last plan has been read. Then send `Finish`. From then on, answer
 * [`Event::Storage`](crate::Event::Storage) by doing each of the engine's [operations](crate::Engine::next_operation).
 */
export type StorageRequest =
  | { recover: { segments: Array<SegmentInfo>; layout: Layout; mode: RecoveryMode } }
  | 'plan'
  | 'scan'
  | { finish: { free?: number } }
  | 'damage'
  | { free: { bytes: number } }
  | { failed: { reason: string } }
  | 'flush'
  | 'close'
  | 'pin'
  | 'unpin';

/** What reading a whole journal found. */
export type StoreReport = {
  /** Whether the last broker closed it, or it is new. If not, its messages come back marked as redelivered. */
  wasClean: boolean;
  /** Durable queues. */
  queues: number;
  /** Stored messages, counted once for each queue. */
  messages: number;
  /** A last write that is not whole, as a crash leaves it. Opening cuts it off. */
  torn?: Flaw;
  /** Flaws in what had been synced. With any, the journal does not open. */
  damage: Array<Flaw>;
  /** Why each of the bindings and settings that an opening has had to leave out cannot exist. */
  skipped?: Array<string>;
  /** The format version, if it is newer than this engine's. Then nothing else has been read. */
  newerVersion?: number;
};

/** An option's value before it has been checked, so that one of the wrong type gets an error that names the option. */
export type UncheckedOption = boolean | number | string;

export type VhostReport = { name: string };
