import { EventEmitter } from 'node:events';
import { bindContext, loadBinding } from '#platform';
import { credentials } from '../client/credentials';
import { openConnection } from '../client/handshake';
import { isolate } from '../client/listeners';
import type { ChannelModel, Emitter, SocketOptions } from '../client/types';
import { systemClock } from '../host/clock';
import type { Binding, EngineName } from '../host/engine';
import { Host } from '../host/host';
import { LocalTransport } from '../host/local-transport';
import { type Location, requireLocation } from './locations';
import { type BrokerOptions, checkOptions, engineOptions } from './options';
import type { BrokerStats, Drop, QueueInfo, Report, UnackedMessage, WaitingMessage } from './reports';
import { toDrop, toQueue, toStats, toUnacked, toWaiting } from './reports';

/** The events of a broker. */
export interface BrokerEvents {
  /** A message was discarded without having been acknowledged. */
  drop: [drop: Drop];
  /** The broker has stopped, and its connections have ended with this error. */
  error: [error: Error];
  close: [];
}

/** The argument of `broker.connect`. */
export interface LocalConnectOptions extends Pick<SocketOptions, 'clientProperties'> {
  /** `/` by default. */
  vhost?: string;
}

/** The second argument of `peek` and `unacked`. */
export interface InspectOptions {
  /** `/` by default. */
  vhost?: string;
  /** The most messages to list. 1000 by default. */
  limit?: number;
}

const BrokerEmitter = EventEmitter as new () => Emitter<BrokerEvents>;

/** The brokers that `connect` can find, by location. */
const shared = new Map<string, Promise<Broker>>();

/** A message broker in this process. */
export class Broker extends BrokerEmitter {
  /** Which build of the engine is running. */
  readonly engine: EngineName;
  private readonly host: Host;
  private readonly transports = new Set<LocalTransport>();
  private connectionCount = 0;
  private closing: Promise<void> | undefined;

  private constructor(
    binding: Binding,
    options: BrokerOptions,
    private readonly unshare: () => void,
  ) {
    super();
    this.engine = binding.name;
    this.host = new Host(binding.create(engineOptions(options, binding.name)), options.clock ?? systemClock, {
      drops: bindContext(() => this.emitDrops()),
      failed: (error) => this.onFailure(error),
    });
    for (const name of options.vhosts ?? []) this.host.order('addVhost', { name });
    // Drops are always counted, but copying them out is worth it only for a listener.
    this.on('newListener', (event) => event === 'drop' && this.reportDrops(true));
    this.on('removeListener', (event) => event === 'drop' && this.reportDrops(this.listenerCount('drop') > 0));
  }

  /**
   * Opens the broker at a location. `memory:` is a new, private one each time. `memory:NAME` is the one that
   * `connect('memory:NAME')` reaches, and takes options only if this call is the one that creates it.
   */
  static async open(location: string, options: BrokerOptions = {}): Promise<Broker> {
    const place = requireLocation(location);
    checkOptions(options);
    if (place.key === 'memory:') return new Broker(await loadBinding(options.engine), options, () => {});
    if (shared.has(place.key) && Object.values(options).some((value) => value !== undefined)) {
      throw new Error(
        `The broker at ${place.key} is open already, so it cannot take options. Open it before connecting.`,
      );
    }
    return Broker.at(place, options);
  }

  /** @internal The broker that everyone who names this location shares. */
  static at({ key }: Location, options: BrokerOptions = {}): Promise<Broker> {
    let opening = shared.get(key);
    if (!opening) {
      const unshare = () => void shared.delete(key);
      opening = loadBinding(options.engine).then((binding) => new Broker(binding, options, unshare));
      shared.set(key, opening);
      opening.catch(unshare);
    }
    return opening;
  }

  /** Opens a connection as the user `guest`. From here on it is amqplib's API. */
  async connect({ vhost = '/', clientProperties }: LocalConnectOptions = {}): Promise<ChannelModel> {
    if (this.closing) throw new Error('The broker is closed');
    const transport = new LocalTransport(this.host, `in-process ${++this.connectionCount}`, async () => {
      this.transports.delete(transport);
    });
    this.transports.add(transport);
    return openConnection(transport, { vhost, clientProperties, credentials: credentials.plain('guest', 'guest') });
  }

  /** Every queue, sorted by virtual host and name. */
  async queues(): Promise<QueueInfo[]> {
    const queues = (await this.ask<Report[]>('queues')).map(toQueue);
    const compare = (a: string, b: string) => Number(a > b) - Number(a < b);
    return queues.sort((a, b) => compare(a.vhost, b.vhost) || compare(a.name, b.name));
  }

  /** Copies of a queue's ready messages, in delivery order. The queue is left as it is. */
  async peek(queue: string, options?: InspectOptions): Promise<WaitingMessage[]> {
    return (await this.ask<Report[]>('peek', inspection(queue, options))).map(toWaiting);
  }

  /** Who holds which of a queue's messages, and for how long, oldest first. */
  async unacked(queue: string, options?: InspectOptions): Promise<UnackedMessage[]> {
    return (await this.ask<Report[]>('unacked', inspection(queue, options))).map(toUnacked);
  }

  /** The broker's counters, with every drop by its reason. */
  async stats(): Promise<BrokerStats> {
    return toStats(await this.ask('stats'));
  }

  /** Resolves when the broker has nothing left to do now. It does not wait for timers, or for consumers' own work. */
  idle(): Promise<void> {
    return this.host.idle();
  }

  /** Takes in what its connections have sent, closes them, and releases the broker. */
  close(): Promise<void> {
    this.closing ??= this.shutDown();
    return this.closing;
  }

  /** For `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private async shutDown(): Promise<void> {
    this.unshare();
    await this.catchUp();
    if (this.host.isStopped) return;
    this.host.order('shutDown');
    await this.host.nextTurn();
    this.host.stop();
    this.emit('close');
  }

  /** Waits until the engine has read what clients have written so far, and has fired the timers that are due. */
  private async catchUp(): Promise<void> {
    await Promise.all([this.host.nextTurn(), ...[...this.transports].map((transport) => transport.flush())]);
  }

  private async ask<Result>(name: string, args?: object): Promise<Result> {
    await this.catchUp();
    return this.host.request(name, args);
  }

  private reportDrops(enabled: boolean): void {
    if (!this.host.isStopped) this.host.order('reportDrops', { enabled });
  }

  private emitDrops(): void {
    for (const drop of this.host.request<Report[]>('drops')) isolate(() => this.emit('drop', toDrop(drop)));
  }

  private onFailure(error: Error): void {
    if (!this.closing) this.unshare();
    this.closing ??= Promise.resolve();
    // Its connections have the error too, and a broker that `connect` opened has nobody to listen.
    if (this.listenerCount('error') > 0) isolate(() => this.emit('error', error));
    isolate(() => this.emit('close'));
  }
}

function inspection(queue: string, { vhost = '/', limit = 1000 }: InspectOptions = {}): object {
  if (typeof queue !== 'string') throw new TypeError("The queue's name must be a string");
  if (!(limit >= 0)) throw new TypeError("Option 'limit' must be a number, 0 or more");
  return { queue, vhost, limit: Math.floor(Math.min(limit, 2 ** 31 - 1)) };
}
