import type { Buffer } from 'node:buffer';
import { elapsed, nextTask } from '#platform';
import type { MemoryGauge, Sink } from '../client/outbox';
import { toError } from '../common/thrown';
import { Blocks } from './blocks';
import { type Alarm, type Clock, systemClock } from './clock';
import type { Driver } from './driver';
import {
  BACKLOGGED,
  BUSY,
  DAMAGE,
  DROPS,
  ENDED,
  type Engine,
  HINTS,
  LOGIN,
  OUTPUT,
  RESUMED,
  STALLED,
  STATUS,
  STORAGE,
  STORAGE_LINK,
} from './engine';
import type { AdminRequest, LimitsReport, Request, StorageRequest } from './generated';
import { type Operation, readOperation, writeOperation } from './operation';
import { type AnswerTo, type ArgumentsOf, isRefusal, type NameOf, variant } from './requests';

/** Milliseconds that the engine may run before it yields to the event loop, so that timers and sockets are served. */
const TIME_SLICE = 2;
/** The time slice during a storage write. It is shorter because each step of the write needs the event loop. */
const SLICE_WHILE_WRITING = 0.25;
/** The most turns in one time slice. An edge worker needs this, because its clock stands still while it computes. */
const TURNS_IN_SLICE = 5000;
/** Bytes of input after which the other peers wait for the next turn. */
const TURN_INPUT = 512 << 10;

/** Something that exchanges bytes with the engine. None of these calls throws. */
export interface Peer {
  /** Gives `sink` the next chunk of input, if there is one, and says whether more is waiting. */
  pull(sink: Sink): boolean;
  /** The engine has read everything that was pulled. */
  caughtUp(): void;
  /** Takes output, which it may keep. */
  receive(bytes: Buffer, start: number, end: number): void;
  /** The engine has ended the link, or has failed. */
  ended(error?: Error): void;
  /** Checks the user name and password that this peer has sent to the engine. */
  logIn?(): Promise<void>;
  /** Gives a hint to add to the error with which the broker is about to close this channel. */
  advise?(channel: number, text: string): void;
}

/** The host's state for one peer's connection to the engine. */
export class Link implements Sink {
  isQueued = false;
  /** The engine has not finished this link's earlier input, so it gets no more for now. */
  isBacklogged = false;
  /** The engine has stopped reading this link. Turns skip it until the engine reports `RESUMED`. */
  isStalled = false;
  isClosed = false;

  constructor(
    private readonly host: Host,
    readonly id: number,
    readonly peer: Peer,
  ) {}

  write(bytes: Buffer, length: number): void {
    this.host.feed(this.id, bytes, length);
  }
}

export interface HostEvents {
  drops(): void;
  hints(): void;
  failed(error: Error): void;
}

const resolved = Promise.resolve();

/** Runs an engine and keeps its one timer. In each turn it passes in its peers' input and hands out the output. */
export class Host {
  readonly gauge: MemoryGauge = { unsent: 0, inBroker: 0, limit: 0, ceiling: 0 };
  readonly links = new Map<number, Link>();
  readonly limits: LimitsReport;
  /** Set once a storage is open. */
  driver: Driver | undefined;
  private engine: Engine | undefined;
  private readonly alarm: Alarm;
  /** Links with input for the engine, or with input in it. */
  private queued: Link[] = [];
  private isScheduled = false;
  private isYielding = false;
  private wantsTurn = false;
  private sliceStart = -Infinity;
  private lastTurnOfSlice = 0;
  private turns = 0;
  /** Why the storage has failed. */
  private failure: Error | undefined;
  /** The process is exiting, so no client will hear anything again. */
  private isMuted = false;
  private areTimersPaused = false;
  private isFrozen = false;
  private fed = 0;
  private onQuiet: (() => void)[] = [];
  private afterTurn: (() => void)[] = [];
  private readonly blocks = new Blocks();
  private readonly status = new Float64Array(5);
  private readonly operation = new Uint32Array(5);

  constructor(
    engine: Engine,
    private readonly clock: Clock,
    private readonly events: HostEvents,
  ) {
    this.engine = engine;
    this.alarm = clock.alarm({ wake: () => this.schedule(), idle: () => this.idle() });
    this.limits = this.request('limits');
    this.gauge.limit = this.limits.memoryLimit;
    // In-process publishers get an exception well before the engine would close their channel.
    this.gauge.ceiling = (this.limits.memoryLimit + this.limits.memoryCeiling) / 2;
    this.readStatus(engine);
  }

  get isStopped(): boolean {
    return !this.engine;
  }

  /** Throws the engine's refusal, which has a `code`. If the engine panics, the host stops. */
  request<Name extends NameOf<Request>>(name: Name, ...args: ArgumentsOf<Request, Name>): AnswerTo<Name> {
    return this.ask(name, variant(name, args[0]));
  }

  admin<Name extends NameOf<AdminRequest>>(name: Name, ...args: ArgumentsOf<AdminRequest, Name>): AnswerTo<Name> {
    return this.ask(name, { admin: variant(name, args[0]) });
  }

  storage<Name extends NameOf<StorageRequest>>(name: Name, ...args: ArgumentsOf<StorageRequest, Name>): AnswerTo<Name> {
    return this.ask(name, { storage: variant(name, args[0]) });
  }

  private ask<Answer>(name: string, request: Request): Answer {
    const response = this.call((engine) => engine.request(this.clock.monotonic(), this.clock.now(), request));
    return (response === 'done' ? undefined : (response as Record<string, unknown>)[name]) as Answer;
  }

  nextOperation(): Operation | undefined {
    return this.call((engine) => engine.nextOperation(this.operation)) ? readOperation(this.operation) : undefined;
  }

  /** Returns the number of the last durable batch. */
  finishOperation(operation: Operation): number {
    return this.call((engine) => engine.finishOperation(writeOperation(operation, this.operation)));
  }

  giveStorageBytes(bytes: Buffer): void {
    this.call((engine) => engine.write(STORAGE_LINK, bytes, bytes.length));
  }

  takeStorageBytes(into: Buffer): void {
    this.call((engine) => engine.read(STORAGE_LINK, into, 0));
  }

  /** Stops the broker after a storage failure. One more turn runs first, to nack pending publishes and say why. */
  failStorage(reason: string, error: Error): void {
    this.failure = error;
    this.attempt(() => this.storage('failed', { reason }));
    this.nextTurn().then(() => this.fail(error));
  }

  /** Whether some client's input waits in the engine, perhaps for a read. */
  get hasStalledLinks(): boolean {
    return [...this.links.values()].some((link) => link.isStalled);
  }

  /** For a process that is exiting: reads all input now, delivering nothing and calling no client. */
  drainAtExit(): void {
    this.isMuted = true;
    this.request('pause', { isPaused: true });
    this.request('reportDrops', { enabled: false });
    do {
      this.wantsTurn = false;
      this.turn(this.engine as Engine, this.clock.monotonic());
    } while (this.wantsTurn && this.engine);
  }

  /** Sends a request that changes the broker, and schedules a turn to deliver its effects. */
  command<Name extends NameOf<Request>>(name: Name, ...args: ArgumentsOf<Request, Name>): void {
    this.schedule();
    this.request(name, ...args);
  }

  /** A `command` that never throws. It can fail only if the engine has failed, which `events.failed` reports. */
  commandQuietly<Name extends NameOf<Request>>(name: Name, ...args: ArgumentsOf<Request, Name>): void {
    this.attempt(() => this.command(name, ...args));
  }

  /** Pauses timers until `resumeTimers`, which connecting or awaiting a turn also calls, unless `isPermanent`. */
  pauseTimers(isPermanent: boolean): void {
    this.areTimersPaused = true;
    this.isFrozen = isPermanent;
    this.request('pauseTimers', { isPaused: true });
  }

  resumeTimers(): void {
    if (!this.areTimersPaused || this.isFrozen) return;
    this.areTimersPaused = false;
    this.commandQuietly('pauseTimers', { isPaused: false });
  }

  open(peer: Peer, options: ArgumentsOf<Request, 'openLink'>[0]): Link {
    this.resumeTimers();
    // An edge worker cancels a request's tasks when it ends, so the task that resumes turns may have been lost.
    if (this.isYielding) nextTask(this.startSlice);
    const link = new Link(this, this.request('openLink', options), peer);
    this.links.set(link.id, link);
    return link;
  }

  close(link: Link): void {
    if (link.isClosed) return;
    link.isClosed = true;
    this.links.delete(link.id);
    this.commandQuietly('closeLink', { link: link.id });
  }

  /** The link's peer has input. */
  wake(link: Link): void {
    if (link.isQueued || link.isStalled) return;
    this.enqueue(link);
    this.schedule();
  }

  private enqueue(link: Link): void {
    if (!link.isQueued) this.queued.push(link);
    link.isQueued = true;
  }

  feed(id: number, bytes: Buffer, length: number): void {
    this.engine?.write(id, bytes, length);
    this.fed += length;
  }

  /** Resolves once a whole pass of the event loop has brought no work. */
  async idle(): Promise<void> {
    let turns: number;
    this.resumeTimers();
    do {
      if (this.isScheduled) await new Promise<void>((resolve) => this.onQuiet.push(resolve));
      if (this.driver?.isBusy) await this.driver.settled();
      turns = this.turns;
      await new Promise<void>(nextTask);
    } while (this.isScheduled || this.driver?.isBusy || turns !== this.turns);
  }

  /** Resolves after the next turn. */
  nextTurn(): Promise<void> {
    this.resumeTimers();
    this.schedule();
    return new Promise((resolve) => this.afterTurn.push(resolve));
  }

  /** Calls `ask` now and after each turn, until it returns an answer. It schedules only the first of those turns. */
  async poll<Answer>(ask: () => Answer | undefined | false): Promise<Answer> {
    for (this.schedule(); ; await new Promise<void>((resolve) => this.afterTurn.push(resolve))) {
      const answer = ask();
      if (answer) return answer;
    }
  }

  /** Waits for due timers and accepted messages to take effect, so that a later change does not apply to them. */
  async finishDueWork(): Promise<void> {
    if (this.isStopped) return;
    const moment = this.request('moment');
    await this.nextTurn();
    await this.poll(() => this.isStopped || this.isFrozen || this.request('hasCaughtUp', moment));
  }

  /** Frees the engine and ends the links that are left. */
  stop(error?: Error): void {
    const { engine } = this;
    this.engine = undefined;
    this.alarm.close();
    this.queued = [];
    const links = [...this.links.values()];
    this.links.clear();
    for (const link of links) link.isClosed = true;
    for (const link of links) link.peer.ended(error);
    this.attempt(() => engine?.free());
    for (const resolve of this.afterTurn.splice(0)) resolve();
  }

  schedule(): void {
    this.wantsTurn = true;
    if (this.isScheduled) return;
    this.isScheduled = true;
    resolved.then(this.run);
  }

  private readonly run = (): void => {
    const now = elapsed();
    const slice = this.driver?.isWriting ? SLICE_WHILE_WRITING : TIME_SLICE;
    if (now > this.sliceStart + slice || this.turns > this.lastTurnOfSlice) {
      this.isYielding = true;
      nextTask(this.startSlice);
      return;
    }
    this.wantsTurn = false;
    this.turns++;
    try {
      if (this.engine) this.turn(this.engine, this.clock === systemClock ? now : this.clock.monotonic());
    } catch (thrown) {
      this.fail(broken(thrown));
    }
    if (this.afterTurn.length > 0) for (const resolve of this.afterTurn.splice(0)) resolve();
    // The next turn is scheduled last, so that code awaiting a promise resolved in this turn can add to its input.
    this.isScheduled = false;
    if (this.wantsTurn) this.schedule();
    else if (this.onQuiet.length > 0) for (const resolve of this.onQuiet.splice(0)) resolve();
  };

  private readonly startSlice = (): void => {
    if (!this.isYielding) return;
    this.isYielding = false;
    this.sliceStart = elapsed();
    this.lastTurnOfSlice = this.turns + TURNS_IN_SLICE;
    this.run();
  };

  private turn(engine: Engine, monotonic: number): void {
    const visited = this.pullInput();
    let event = engine.turn(monotonic, this.clock.now());
    while (event > BUSY) {
      this.handle(engine, event & 15, event >>> 4);
      if (!this.engine) return;
      event = engine.poll();
    }
    // A backlogged link alone is no reason for a turn: the engine may be waiting for its storage.
    if (event === BUSY || this.queued.some((link) => !link.isBacklogged)) this.wantsTurn = true;
    if (this.isMuted) return;
    for (const link of visited) if (!link.isBacklogged && !link.isStalled && !link.isClosed) link.peer.caughtUp();
  }

  private pullInput(): Link[] {
    const visited = this.queued;
    this.queued = [];
    this.fed = 0;
    let count = 0;
    while (count < visited.length && (this.fed < TURN_INPUT || visited[count].isBacklogged)) {
      const link = visited[count++];
      const wasBacklogged = link.isBacklogged;
      link.isQueued = link.isBacklogged = false;
      if (!link.isClosed && !link.isStalled && (wasBacklogged || link.peer.pull(link))) this.enqueue(link);
    }
    if (count < visited.length) this.queued = visited.splice(count).concat(this.queued);
    return visited;
  }

  private handle(engine: Engine, kind: number, id: number): void {
    const link = this.links.get(id) as Link;
    if (kind === BACKLOGGED || kind === RESUMED) {
      link.isBacklogged = kind === BACKLOGGED;
      link.isStalled = false;
      this.enqueue(link);
    } else if (kind === STALLED) {
      link.isStalled = true;
    } else if (kind === STORAGE) {
      this.driver?.start();
    } else if (kind === DAMAGE) {
      this.driver?.reportDamage();
    } else if (this.isMuted) {
      return;
    } else if (kind === OUTPUT) {
      const { blocks } = this;
      blocks.take(engine, id);
      link.peer.receive(blocks.bytes, blocks.start, blocks.end);
    } else if (kind === ENDED) {
      this.close(link);
      link.peer.ended(this.failure);
    } else if (kind === LOGIN) {
      // It rejects only if the engine has failed, which has been reported.
      link.peer.logIn?.().catch(() => {});
    } else if (kind === STATUS) {
      this.readStatus(engine);
    } else if (kind === DROPS) {
      this.events.drops();
    } else if (kind === HINTS) {
      this.events.hints();
    }
  }

  private readStatus(engine: Engine): void {
    engine.status(this.status);
    const [deadline, lastingDeadline, isAwaited, isBlocking, memoryUsed] = this.status;
    this.alarm.set(deadline, isAwaited === 1, lastingDeadline);
    this.driver?.setBlocking(isBlocking === 1);
    this.gauge.inBroker = memoryUsed;
  }

  private call<Result>(run: (engine: Engine) => Result): Result {
    if (!this.engine) throw new Error('The broker is closed');
    try {
      return run(this.engine);
    } catch (thrown) {
      if (isRefusal(thrown)) throw thrown;
      const error = broken(thrown);
      this.fail(error);
      throw error;
    }
  }

  /** For calls whose failure has been reported already, or no longer matters. */
  private attempt(run: () => void): void {
    try {
      run();
    } catch {}
  }

  private fail(error: Error): void {
    if (!this.engine) return;
    this.stop(error);
    this.events.failed(error);
  }
}

/** The engine has panicked or trapped, so its state cannot be trusted. */
function broken(thrown: unknown): Error {
  const cause = toError(thrown);
  return new Error(`The broker has stopped: ${cause.message}`, { cause });
}
