import { startTimer } from '#platform';
import { listen } from '#ports';
import type { Broker } from '../broker/broker';
import { GUEST } from '../client/credentials';
import { TICK } from '../host/engine';
import type { Host } from '../host/host';
import type { Pipe } from '../net/pipe';
import type { Limits, Listener, ListenOptions, Origin, Visitor } from './listener';
import { type Caller, PipePeer } from './pipe-peer';

/** A broker's listeners, and the clients that come to it through pipes. */
export class Reception {
  private readonly listeners = new Set<Promise<Listener>>();
  /** Those who log in as the built-in guest. */
  private readonly guests = new Set<Visitor>();
  private remotes = 0;
  private stopTicking = (): void => {};

  constructor(
    private readonly broker: Broker,
    private readonly host: Host,
    private readonly limits: Limits,
  ) {}

  listen(options: ListenOptions): Promise<Listener> {
    const accept = (pipe: Pipe, origin: Origin) => this.acceptRemote(pipe, origin);
    const forget = () => this.listeners.delete(opening);
    const opening: Promise<Listener> = listen({ broker: this.broker, ...this.limits, accept }, options).then(
      (listener) => ({ ...listener, close: () => listener.close().finally(forget) }),
    );
    this.listeners.add(opening);
    opening.catch(forget);
    return opening;
  }

  /** Takes on a client that must log in. */
  acceptRemote(pipe: Pipe, { name, identity, isLoopback, onLogIn }: Origin): Visitor {
    let isHere = true;
    const logIn: Caller['logIn'] = async (user, password) => {
      const { admin } = this.broker;
      // Before the wait, in which a user may be added.
      if (isHere && user === GUEST && !admin.user(GUEST)) this.guests.add(visitor);
      const isAccepted = !!(await admin.logIn(user, password, isLoopback, () => isHere));
      if (isAccepted) onLogIn?.();
      return isAccepted;
    };
    const visitor = this.accept(pipe, { name, identity, logIn });
    if (this.remotes++ === 0) this.tickLater();
    visitor.closed.then(() => {
      isHere = false;
      this.guests.delete(visitor);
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
    const mostUnsent = (8 << 20) + 2 * this.limits.largestMessage;
    const { link, closed } = new PipePeer(this.host, pipe, caller, mostUnsent);
    return { closed, dismiss: (reason) => link.isClosed || this.host.order('forceClose', { link: link.id, reason }) };
  }

  dismissGuests(): void {
    for (const visitor of this.guests) visitor.dismiss('the built-in guest has ended, since the broker now has a user');
    this.guests.clear();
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
