import { EventEmitter } from 'node:events';
import { bindContext, loadBinding, nextTask } from '#platform';
import { asGuest } from '../client/credentials';
import { openConnection } from '../client/handshake';
import { isolate } from '../common/thrown';
import { systemClock } from '../host/clock';
import { check, salvage } from '../host/copies';
import { Driver } from '../host/driver';
import type { Binding, EngineName } from '../host/engine';
import { Host } from '../host/host';
import { LocalTransport } from '../host/local-transport';
import type { OnProgress, StoreReport } from '../host/recovery';
import type { BrokerStats, Drop, Hint, QueueInfo, UnackedMessage, WaitingMessage } from '../host/reports';
import type { Pipe } from '../net/pipe';
import type { ChannelModel, Emitter, SocketOptions } from '../protocol/amqplib-types';
import { Admin, type UserOptions } from '../server/admin';
import { importDefinitions } from '../server/definitions';
import type { Definitions, DefinitionsSource, ImportResult } from '../server/definitions-file';
import type { Storage } from '../storage/storage';
import { Acceptor } from './acceptor';
import { EventReporter } from './event-reporter';
import { type InspectOptions, Inspector } from './inspector';
import type { Listener, ListenOptions } from './listener';
import { type Location, requireLocation, requireStorage } from './locations';
import { type BrokerOptions, checkOptions, hostOptions, type InternalOptions } from './options';
import { withShared } from './shared';
import type { Life, TraceFilter } from './trace';

/** The events of a broker. */
export interface BrokerEvents {
  /** A message was discarded without having been acknowledged. */
  drop: [drop: Drop];
  /** A client has probably made a mistake. */
  hint: [hint: Hint];
  /** The broker has stopped, and its connections have ended with this error. */
  error: [error: Error];
  /** It has closed or failed, and has let go of its ports and its storage. */
  close: [];
}

/** The argument of `broker.connect`. */
export interface LocalConnectOptions extends Pick<SocketOptions, 'clientProperties'> {
  /** `/` by default. */
  vhost?: string;
}

/** The last argument of `Broker.check` and `Broker.salvage`. */
export interface CheckOptions extends Pick<BrokerOptions, 'engine'> {
  /** Told how many of the bytes that have to be read have been. A salvage reads each twice. */
  onProgress?: OnProgress;
}

const BrokerEmitter = EventEmitter as new () => Emitter<BrokerEvents>;

/** A message broker in this process. */
export class Broker extends BrokerEmitter {
  /** Which build of the engine is running. */
  readonly engine: EngineName;
  /** What opening found in the storage. Missing if the broker keeps nothing. */
  recovered: StoreReport | undefined;
  /** @internal */
  readonly admin: Admin;
  /** @internal */
  readonly acceptor: Acceptor;
  private readonly host: Host;
  private readonly inspector: Inspector;
  private readonly eventReporter: EventReporter;
  private readonly transports = new Set<LocalTransport>();
  private storage: Storage | undefined;
  private connectionCount = 0;
  private closing: Promise<void> | undefined;
  private closesWhenUnused = false;
  private tabs = 0;
  private stopServing: (() => void) | undefined;
  /** @internal Removes it from the table of shared brokers. Called once it has released its storage. */
  unshare = (): void => {};

  private constructor(
    binding: Binding,
    private readonly options: BrokerOptions & InternalOptions,
  ) {
    super();
    this.engine = binding.name;
    this.host = new Host(binding.create(hostOptions(options)), options.clock ?? systemClock, {
      drops: bindContext(() => this.eventReporter.emitDrops()),
      hints: bindContext(() => this.eventReporter.emitHints()),
      failed: (error) => this.onFailure(error),
    });
    this.admin = new Admin(this.host);
    this.acceptor = new Acceptor(this, this.host);
    this.inspector = new Inspector(this.host, () => this.catchUp());
    this.eventReporter = new EventReporter(this, this.host);
    this.eventReporter.watchDropListeners();
  }

  /**
   * Opens the broker at a location, or on a storage object. `memory:` is a new, private one each time. `memory:NAME` is
   * the one that `connect('memory:NAME')` reaches, and takes options only if this call is the one that creates it. A
   * durable location has one owner, and `connect` with the same location shares that.
   */
  static async open(location: string | Storage, options: BrokerOptions = {}): Promise<Broker> {
    const place = requireLocation(location);
    const { key, storage } = place;
    checkOptions(options);
    const create = () => Broker.create(place, options);
    if (!key || key === 'memory:') return create();
    return withShared(key, create, (broker, isNew) => {
      if (isNew) return broker;
      // Opening the storage a second time fails, with an error that names its current owner.
      if (storage) return create();
      if (Object.values(options).every((value) => value === undefined)) return broker;
      throw new Error(`The broker at ${key} is open already, so it cannot take options. Open it before connecting.`);
    });
  }

  /** @internal Opens a storage with options that users do not have. */
  static openInternally(storage: Storage, options: BrokerOptions, internal: InternalOptions): Promise<Broker> {
    checkOptions(options);
    return Broker.create({ storage: () => storage }, { ...options, ...internal });
  }

  /** Reads a store that no broker has open, changing nothing, and says what is in it and what is damaged. */
  static check(location: string | Storage, options?: CheckOptions): Promise<StoreReport> {
    return Broker.withHost(options, (host) => check(host, requireStorage(location), options?.onProgress));
  }

  /** Copies what is whole in a damaged store to a new one, and says what it found. */
  static salvage(from: string | Storage, to: string | Storage, options?: CheckOptions): Promise<StoreReport> {
    return Broker.withHost(options, (host) =>
      salvage(host, requireStorage(from), requireStorage(to), options?.onProgress),
    );
  }

  /** @internal Connects to the broker that everyone who names this location shares. */
  static connectAt(location: Location, options: LocalConnectOptions): Promise<ChannelModel> {
    const create = () => Broker.create(location, {});
    return withShared(location.key as string, create, (broker, isNew) => {
      if (isNew && location.storage) broker.closesWhenUnused = true;
      return broker.connect(options);
    });
  }

  private static async create({ storage, serve }: Location, options: BrokerOptions & InternalOptions): Promise<Broker> {
    const broker = new Broker(await loadBinding(options.engine), options);
    try {
      if (storage) await broker.recover(storage());
      for (const name of options.vhosts ?? []) broker.admin.addVhost(name);
      broker.stopServing = serve?.((pipe, name) => broker.admitTab(pipe, name));
      return broker;
    } catch (error) {
      broker.host.stop();
      await broker.host.driver?.release();
      throw error;
    }
  }

  /** Timers stay paused for one task, so that the caller can add a `drop` listener before any message expires. */
  private async recover(storage: Storage): Promise<void> {
    this.storage = storage;
    this.host.pauseTimers(!!this.options.isFrozen);
    this.recovered = await Driver.open(this.host, storage, this.options.onProgress);
    nextTask(() => this.host.resumeTimers());
  }

  private static async withHost<Result>(
    options: CheckOptions = {},
    use: (host: Host) => Promise<Result>,
  ): Promise<Result> {
    const { host } = await Broker.create({}, { engine: options.engine });
    return Promise.resolve(host)
      .then(use)
      .finally(() => host.stop());
  }

  /** Opens a connection as the user `guest`. From here on it is amqplib's API. */
  async connect({ vhost = '/', clientProperties }: LocalConnectOptions = {}): Promise<ChannelModel> {
    const transport = this.openTransport();
    return openConnection(transport, {
      vhost,
      clientProperties,
      maxFrameSize: 0,
      credentials: asGuest(),
    });
  }

  /** @internal */
  openTransport(): LocalTransport {
    if (this.closing) throw new Error('The broker is closed');
    const transport = new LocalTransport(this.host, `in-process ${++this.connectionCount}`, async () => {
      this.transports.delete(transport);
      await this.closeIfUnused();
    });
    this.transports.add(transport);
    return transport;
  }

  /** @internal */
  get isClosing(): boolean {
    return this.closing !== undefined;
  }

  /** Opens a port for any AMQP 0-9-1 client. It keeps the process alive until it or the broker is closed. */
  async listen(options: ListenOptions = {}): Promise<Listener> {
    if (this.closing) throw new Error('The broker is closed');
    return this.acceptor.listen(options);
  }

  /**
   * Adds a user for clients on a network, or changes one. Only a hash of the password is kept. The first user ends the
   * built-in `guest`, unless the broker has the option `guest: true`.
   */
  setUser(name: string, password: string, options?: UserOptions): Promise<void> {
    return this.admin.setUser(name, password, options);
  }

  /** Removes a user and closes their connections. Resolves to whether there was one. */
  async deleteUser(name: string): Promise<boolean> {
    const existed = this.admin.unset({ kind: 'user', name });
    await this.admin.sync();
    return existed;
  }

  /** Adds what RabbitMQ's `definitions.json` describes. A file with a fault changes nothing. See `skipped` in the result. */
  importDefinitions(definitions: DefinitionsSource): Promise<ImportResult> {
    return importDefinitions(this.admin, definitions);
  }

  /** The users with their password hashes, the permissions, the policies and the topology, as RabbitMQ exports them. */
  async exportDefinitions(): Promise<Definitions> {
    await this.catchUp();
    return this.admin.exportDefinitions();
  }

  /** Every queue, sorted by virtual host and name. */
  queues(): Promise<QueueInfo[]> {
    return this.inspector.queues();
  }

  /** Copies of a queue's ready messages, in delivery order. The queue is left as it is. */
  peek(queue: string, options?: InspectOptions): Promise<WaitingMessage[]> {
    return this.inspector.peek(queue, options);
  }

  /** Who holds which of a queue's messages, and for how long, oldest first. */
  unacked(queue: string, options?: InspectOptions): Promise<UnackedMessage[]> {
    return this.inspector.unacked(queue, options);
  }

  /** The broker's counters, with every drop by its reason. */
  async stats(): Promise<BrokerStats> {
    const stats = await this.inspector.stats();
    const copies = this.storage?.copies;
    return copies === undefined ? stats : { ...stats, copies };
  }

  /** Whether it was opened with the option `trace`. */
  get isTracing(): boolean {
    return !!this.options.trace;
  }

  /** What happened to the latest messages, oldest first. It needs the option `trace`. */
  async trace(filter: TraceFilter = {}): Promise<Life[]> {
    if (!this.isTracing) throw new Error('Tracing is off. Open the broker with the option trace: true.');
    return this.inspector.trace(filter);
  }

  /** Writes a copy of everything stored so far to a new, empty location, while the broker goes on. */
  async backup(location: string | Storage, options?: Pick<CheckOptions, 'onProgress'>): Promise<void> {
    const { driver } = this.host;
    if (!driver) throw new Error("A broker in 'memory:' stores nothing, so there is nothing to back up");
    const target = requireStorage(location);
    await this.catchUp();
    await driver.backup(target, options?.onProgress);
  }

  /** Resolves when the broker has nothing left to do now. It does not wait for timers, or for consumers' own work. */
  idle(): Promise<void> {
    return this.host.idle();
  }

  /** Takes in what its connections have sent, closes them, syncs, and releases the storage. */
  close(): Promise<void> {
    this.closing ??= this.shutDown();
    return this.closing;
  }

  /** For `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** As for any emitter. The broker goes on noticing when `drop` gets a listener. */
  override removeAllListeners(...event: [(string | symbol)?]): this {
    super.removeAllListeners(...event);
    this.eventReporter.watchDropListeners();
    return this;
  }

  private admitTab(pipe: Pipe, name: string): void {
    this.tabs++;
    this.acceptor.accept(pipe, { name }).closed.then(() => {
      this.tabs--;
      return this.closeIfUnused();
    });
  }

  /** Errors from closing are ignored: either the connections have had the error, or nothing confirmed was lost. */
  private async closeIfUnused(): Promise<void> {
    if (this.closesWhenUnused && this.transports.size + this.tabs === 0) await this.close().catch(() => {});
  }

  private async shutDown(): Promise<void> {
    const { host } = this;
    this.stopServing?.();
    try {
      await this.catchUp();
      if (!host.isStopped) host.command('shutDown');
      await host.finishDueWork();
      await host.driver?.finish();
      // This turn sends the confirms and replies that were waiting for the last sync.
      await host.nextTurn();
    } finally {
      host.stop();
      await this.release();
    }
  }

  private async release(error?: Error): Promise<void> {
    this.stopServing?.();
    try {
      await Promise.all([this.acceptor.close(), this.host.driver?.release(error)]);
    } finally {
      this.unshare();
      isolate(() => this.emit('close'));
    }
  }

  /** @internal Waits until the engine has read what clients have written so far, and has fired the timers that are due. */
  async catchUp(): Promise<void> {
    const { host } = this;
    await Promise.all([host.nextTurn(), ...[...this.transports].map((transport) => transport.flush())]);
    const hasSettled = () => host.isStopped || !host.request('isSettling');
    if (!hasSettled()) await host.poll(hasSettled);
  }

  private onFailure(error: Error): void {
    // Emitting 'error' with no listener would throw. The broker's connections get the error either way.
    if (this.listenerCount('error') > 0) isolate(() => this.emit('error', error));
    if (this.closing) this.host.driver?.release(error).catch(() => {});
    else this.closing = this.release(error).catch(() => {});
  }
}
