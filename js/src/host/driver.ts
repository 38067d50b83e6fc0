import { Buffer } from 'node:buffer';
import { elapsed, onExit, startTimer, warn } from '#platform';
import { toError } from '../common/thrown';
import { type Weak, weak } from '../common/weak';
import type { Layout, Storage } from '../storage/storage';
import { copy } from './copies';
import type { Host } from './host';
import type { Operation } from './operation';
import { DAMAGE_ADVICE, damageError, describeFlaw, type OnProgress, type StoreReport, scanJournal } from './recovery';

/** Milliseconds between checks of the free space. */
const FREE_INTERVAL = 250;
const POOLED_SIZE = 1 << 20;
/** The size of the one large reusable buffer. It fits the batches of a publisher that is faster than the disk. */
const LARGE_SIZE = 5 << 20;
const MAX_POOLED = 6;

/** Runs the engine's operations on a storage. */
export class Driver {
  private readonly running = new Set<Promise<void>>();
  private readonly backups = new Set<Promise<void>>();
  private writing: { operation: Operation; bytes: Buffer } | undefined;
  private readonly reading = new Set<Operation>();
  private readonly pool: Buffer[] = [];
  private large: Weak<Buffer> | undefined;
  private durable = 0;
  private waiters: { batch: number; resolve(): void; reject(error: Error): void }[] = [];
  private failure: Error | undefined;
  private isExiting = false;
  private isBlocking = false;
  private released: Promise<void> | undefined;
  private removeExitListener = (): void => {};
  private stopFreeTimer: (() => void) | undefined;
  private writtenSinceCheck = 0;
  private nextFreeCheck = 0;

  private constructor(
    private readonly host: Host,
    private readonly storage: Storage,
    private readonly layout: Layout,
  ) {}

  /** Recovers the storage into the host's broker. If that fails, the storage is closed and unchanged. */
  static async open(host: Host, storage: Storage, onProgress?: OnProgress): Promise<StoreReport> {
    const { segments, layout } = await storage.open({ create: true });
    const driver = new Driver(host, storage, layout);
    try {
      const found = await scanJournal(host, { storage, segments, layout, open: true, onProgress });
      if (found.damage.length > 0) throw damageError(storage, found.damage);
      host.driver = driver;
      await driver.checkFree();
      await driver.sync();
      if (found.torn) {
        const what = `${found.torn.length} bytes were cut off ${storage.name} at ${describeFlaw(found.torn)}`;
        warn(
          `${what}. A crash during a write leaves such a tail, and nothing in it was confirmed.`,
          'LEVERET_TORN_TAIL',
        );
      }
      for (const what of found.skipped ?? [])
        warn(`${storage.name} has been opened without ${what}`, 'LEVERET_SKIPPED');
      storage.watch?.((error) => driver.fail(error));
      if (storage.writeSync) driver.removeExitListener = onExit(() => driver.finishAtExit());
      return found;
    } catch (error) {
      await driver.release();
      throw error;
    }
  }

  get isWriting(): boolean {
    return this.writing !== undefined;
  }

  get isBusy(): boolean {
    return this.running.size > 0;
  }

  /** Resolves when the operations that are running now have ended. */
  async settled(): Promise<void> {
    await Promise.all(this.running);
  }

  /** Starts the operations that the engine has ready. */
  start(): void {
    for (let operation = this.host.nextOperation(); operation; operation = this.host.nextOperation()) {
      if (operation.op === 'write') {
        this.writing = { operation, bytes: this.buffer(operation.length) };
        this.host.takeStorageBytes(this.writing.bytes);
      } else if (operation.op === 'read') {
        this.reading.add(operation);
      }
      if (this.isExiting) this.writeNow();
      else if (!this.released) this.track(this.perform(operation));
    }
  }

  reportDamage(): void {
    for (const flaw of this.host.storage('damage')) {
      const text =
        `${this.storage.name} is damaged at ${describeFlaw(flaw)}. The messages there are not delivered, and the rest ` +
        `go on. ${DAMAGE_ADVICE}`;
      warn(text, 'LEVERET_DAMAGED');
    }
  }

  /** Resolves when everything so far is durable. */
  sync(request: 'flush' | 'close' = 'flush'): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.failure) throw this.failure;
      const batch = this.host.storage(request);
      this.host.schedule();
      if (batch <= this.durable) resolve();
      else this.waiters.push({ batch, resolve, reject });
    });
  }

  async backup(target: Storage, onProgress?: OnProgress): Promise<void> {
    await this.sync();
    const copying = copy(this.storage, this.host.storage('pin'), target, onProgress);
    // `release` waits for the backup. An error from the target goes to the caller only, and does not stop the broker.
    const tracked = copying.catch(() => {});
    this.backups.add(tracked);
    try {
      await copying;
    } finally {
      this.backups.delete(tracked);
      if (!this.host.isStopped) this.host.storage('unpin');
      this.host.schedule();
    }
  }

  /** Syncs, and then writes the clean-close marker in a separate batch, so that the marker proves the sync finished. */
  async finish(): Promise<void> {
    await this.sync();
    await this.sync('close');
  }

  /** Closes the storage once running operations and backups have ended. Pending `sync` calls reject with `error`. */
  release(error = new Error('The broker is closed')): Promise<void> {
    this.abandon(error);
    this.removeExitListener();
    this.stopFreeTimer?.();
    this.released ??= Promise.all([...this.running, ...this.backups]).then(() => this.storage.close());
    return this.released;
  }

  private abandon(error: Error): void {
    this.failure ??= error;
    for (const waiter of this.waiters.splice(0)) waiter.reject(this.failure);
  }

  private track(work: Promise<void>): void {
    const tracked: Promise<void> = work
      .catch((thrown) => this.fail(toError(thrown)))
      .then(() => void this.running.delete(tracked));
    this.running.add(tracked);
  }

  private async perform(operation: Operation): Promise<void> {
    const { storage } = this;
    let bytes: Buffer | undefined;
    if (operation.op === 'write') {
      bytes = this.writing?.bytes as Buffer;
      await storage.write(operation.segment, operation.offset, bytes.subarray(0, operation.length));
      this.writtenSinceCheck += operation.length;
      // Check the free space before reporting the write as done, because the engine then accepts more messages.
      if (this.writtenSinceCheck > this.layout.reserve / 16) await this.checkFree(0);
      this.writing = undefined;
    } else if (operation.op === 'read') {
      bytes = this.buffer(operation.length);
      try {
        await storage.read(operation.segment, operation.offset, bytes.subarray(0, operation.length));
      } catch (thrown) {
        // The storage has filled in what it still has. The engine finds the lost records by their checksums.
        if ((thrown as { code?: unknown } | undefined)?.code !== 'LEVERET_DAMAGED') throw thrown;
      }
      this.reading.delete(operation);
      if (!this.failure) this.host.giveStorageBytes(bytes.subarray(0, operation.length));
    } else if (operation.op === 'truncate') {
      await storage.truncate(operation.segment, operation.offset);
    } else {
      await storage.remove(operation.segment);
    }
    if (bytes?.length === POOLED_SIZE && this.pool.length < MAX_POOLED) this.pool.push(bytes);
    if (bytes?.length === LARGE_SIZE) this.large = weak(bytes);
    if (this.failure) return;
    this.report(operation);
    if (operation.op === 'remove' || elapsed() > this.nextFreeCheck) await this.checkFree();
  }

  private report(operation: Operation): void {
    this.durable = this.host.finishOperation(operation);
    this.host.schedule();
    while (this.waiters.length > 0 && this.waiters[0].batch <= this.durable) this.waiters.shift()?.resolve();
  }

  private buffer(length: number): Buffer {
    if (length <= POOLED_SIZE) return this.pool.pop() ?? Buffer.allocUnsafeSlow(POOLED_SIZE);
    if (length > LARGE_SIZE) return Buffer.allocUnsafeSlow(length);
    const large = this.large?.deref() ?? Buffer.allocUnsafeSlow(LARGE_SIZE);
    this.large = undefined;
    return large;
  }

  /** Tells the engine the free space. While that is low it polls, since no event says when others free some. */
  private async checkFree(unwritten = this.writing?.operation.length ?? 0): Promise<void> {
    if (!this.storage.free) return;
    this.nextFreeCheck = elapsed() + FREE_INTERVAL;
    this.writtenSinceCheck = 0;
    const bytes = Math.max((await this.storage.free()) - unwritten, 0);
    if (this.failure) return;
    this.host.storage('free', { bytes });
    this.host.schedule();
    this.stopFreeTimer?.();
    if (bytes >= this.layout.reserve * 2) return;
    if (bytes < this.layout.reserve) this.nextFreeCheck = 0;
    this.stopFreeTimer = startTimer(() => this.track(this.checkFree()), FREE_INTERVAL, this.isBlocking);
  }

  /** While publishers are blocked, the timer that polls the free space keeps the process alive. */
  setBlocking(isBlocking: boolean): void {
    if (isBlocking === this.isBlocking || this.failure) return;
    this.isBlocking = isBlocking;
    this.track(this.checkFree());
  }

  /** Stops the broker. A failed sync is never retried: the system may have lost the bytes, yet report success. */
  private fail(cause: Error): void {
    if (this.failure) return;
    const reason = `the storage has failed: ${cause.message}`;
    const error = new Error(`The broker on ${this.storage.name} has stopped because ${reason}`, { cause });
    this.abandon(Object.assign(error, { code: 'LEVERET_STORAGE_FAILED' }));
    this.host.failStorage(reason, error);
  }

  /** Stores what clients have written when the process exits. It uses blocking calls, since promises no longer run. */
  private finishAtExit(): void {
    // An 'error' listener may exit before the storage has been released.
    if (this.failure) return;
    this.isExiting = true;
    try {
      // No segment can be removed any more, so clients must not wait for that.
      this.host.storage('pin');
      this.writeNow();
      do this.host.drainAtExit();
      while (this.host.hasStalledLinks && this.readNow());
      for (const request of ['flush', 'close'] as const) {
        this.host.storage(request);
        this.host.drainAtExit();
      }
    } catch (thrown) {
      console.error(`Leveret could not store the last messages in ${this.storage.name}: ${toError(thrown).message}`);
    }
  }

  /** Runs the pending reads with blocking calls, and returns whether there were any. */
  private readNow(): boolean {
    const operations = this.storage.readSync ? [...this.reading] : [];
    this.reading.clear();
    for (const operation of operations) {
      const bytes = Buffer.allocUnsafe(operation.length);
      this.storage.readSync?.(operation.segment, operation.offset, bytes);
      this.host.giveStorageBytes(bytes);
      this.report(operation);
    }
    return operations.length > 0;
  }

  private writeNow(): void {
    if (!this.writing) return;
    const { operation, bytes } = this.writing;
    this.writing = undefined;
    this.storage.writeSync?.(operation.segment, operation.offset, bytes.subarray(0, operation.length));
    this.report(operation);
  }
}
