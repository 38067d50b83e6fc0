import { listen, startTimer } from '#platform';
import type { Broker } from '../broker/broker';
import { type BrokerOptions, largestMessage } from '../broker/options';
import { TICK } from '../host/engine';
import type { Host } from '../host/host';
import type { Pipe } from '../net/pipe';
import type { Listener, ListenOptions, Origin, Visitor } from './listener';
import { type Caller, PipePeer } from './pipe-peer';

/** A broker's listeners, and the clients that come to it through pipes. */
export class Reception {
  private readonly listeners = new Set<Promise<Listener>>();
  private remotes = 0;
  private stopTicking = (): void => {};

  constructor(
    private readonly broker: Broker,
    private readonly host: Host,
    private readonly options: BrokerOptions,
  ) {}

  listen(options: ListenOptions): Promise<Listener> {
    const { handshakeTimeout = 10_000, maxConnections = 10_000 } = this.options;
    const accept = (pipe: Pipe, origin: Origin) => this.acceptRemote(pipe, origin);
    const limits = { handshakeTimeout, maxConnections, largestMessage: largestMessage(this.options) };
    const opening = listen({ broker: this.broker, ...limits, accept }, options);
    this.listeners.add(opening);
    opening.catch(() => this.listeners.delete(opening));
    return opening;
  }

  /** Takes on a client that must log in. */
  acceptRemote(pipe: Pipe, { name, identity, isLoopback, onLogIn }: Origin): Visitor {
    let isHere = true;
    const logIn: Caller['logIn'] = async (user, password) => {
      const isAccepted = !!(await this.broker.admin.logIn(user, password, isLoopback, () => isHere));
      if (isAccepted) onLogIn?.();
      return isAccepted;
    };
    const visitor = this.accept(pipe, { name, identity, logIn });
    if (this.remotes++ === 0) this.tickLater();
    visitor.closed.then(() => {
      isHere = false;
      if (--this.remotes === 0) this.stopTicking();
    });
    return visitor;
  }

  accept(pipe: Pipe, caller: Caller): Visitor {
    if (this.broker.isClosing) {
      pipe.listen({ data() {}, drain() {}, close() {} });
      pipe.destroy();
      return { closed: Promise.resolve(), dismiss() {} };
    }
    const mostUnsent = (8 << 20) + 2 * largestMessage(this.options);
    const { link, closed } = new PipePeer(this.host, pipe, caller, mostUnsent);
    return { closed, dismiss: (reason) => link.isClosed || this.host.order('forceClose', { link: link.id, reason }) };
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.listeners].map(async (opening) => (await opening).close()));
  }

  private tickLater(): void {
    const tick = (): void => {
      if (this.host.isStopped) return;
      this.tickLater();
      this.host.orderQuietly('tick');
    };
    this.stopTicking = startTimer(tick, TICK, false);
  }
}
