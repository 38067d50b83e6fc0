import * as fs from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Semaphore } from '../common/semaphore';
import { isInUse } from '../storage/in-use';
import type { Layout, Segment, Storage } from '../storage/storage';
import { closeDescriptor, reserveDescriptors, withDescriptors, withDescriptorsNow, withFile } from './descriptors';
import { blockSize, diskSpace } from './disk-space';
import type { Fence } from './fence';
import { retryWhileBusy } from './file-errors';
import {
  createFolder,
  type Listing,
  listFolder,
  readAll,
  segmentName,
  syncFolder,
  syncFolderNow,
  writeAll,
  writeAllSync,
  ZEROS_AHEAD,
} from './folder-files';
import { lockExisting, lockFolder, lockFolderToRead } from './folder-lock';
import { elapsed } from './real-time';
import { Syncer } from './syncer';
import { requireSame, Takeover } from './takeover';

const fdatasync = promisify(fs.fdatasync);
const ftruncate = promisify(fs.ftruncate);

const SECTOR_SIZE = 4096;
/** A write this small only fills the system's cache, which takes less time than handing it to a thread. */
const SMALL_WRITE = 64 << 10;
/** A sync is much faster if the file does not grow, so after a streak of writes this short it is padded with zeros. */
const SHORT_WRITE = 16 << 10;
const STREAK = 16;
/** In milliseconds. */
const SIZE_CHECK_INTERVAL = 10;
/** Reads that run at once. Each holds a descriptor, and more would only queue for Node's threads, ahead of syncs. */
const MOST_READS = 8;

/** The segment that is being written. */
interface Tail {
  segment: number;
  fd: number;
  /** Where the journal's bytes end, and where the zeros after them do. */
  end: number;
  zerosEnd: number;
}

/** A journal in a folder, one file to a segment. */
export class FileStorage implements Storage {
  private lock: number | undefined;
  /** What the folder held when it was opened. */
  private listing: Listing | undefined;
  /** Missing if it was opened only to be read. */
  private takeover: Takeover | undefined;
  /** Both are set by the first change, so that a folder that refuses to open is left exactly as it was. */
  private owning: Promise<Fence> | undefined;
  private fence: Fence | undefined;
  /** Why the folder was refused, if another broker turned out to have it. */
  private refusal: unknown;
  private releaseReserve: (() => void) | undefined;
  private readonly syncer = new Syncer();
  private readonly reads = new Semaphore(MOST_READS);
  private tail: Tail | undefined;
  /** The last two segments whose names have been made durable. Writing goes back to a segment after its marker. */
  private listed: number[] = [];
  private blockSize = 0;
  private layout: Layout = { segmentSize: 0, sectorSize: SECTOR_SIZE, reserve: 0 };
  private shortWrites = 0;
  private nextSizeCheck = 0;

  constructor(readonly name: string) {}

  async open({ create }: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }> {
    const folder = this.name;
    if (fs.statSync(folder, { throwIfNoEntry: false })?.isFile()) {
      throw new Error(`${folder} is a file, but a store is a folder`);
    }
    if (create) await createFolder(folder);
    else if (!fs.existsSync(folder) || (await listFolder(folder)).segments.length === 0)
      throw new Error(`There is no journal in ${folder}`);
    this.lock = await withDescriptors(() => (create ? lockExisting(folder) : lockFolderToRead(folder)));
    this.releaseReserve = reserveDescriptors();
    try {
      this.blockSize = blockSize(folder);
      const reserve = Math.floor(Math.min(128 << 20, diskSpace(folder, this.blockSize).total / 4));
      const segmentSize = Math.max(Math.floor(reserve / 8), SECTOR_SIZE);
      this.layout = { segmentSize, sectorSize: SECTOR_SIZE, reserve };
      this.listing = await listFolder(folder);
      const { segments } = this.listing;
      if (create) {
        // A broker writes its name in the lock file, and empties the file when it closes.
        const mayHaveOwner = this.lock === undefined || fs.fstatSync(this.lock).size > 0;
        this.takeover = await Takeover.begin(folder, this.listing, mayHaveOwner);
        if (segments.length === 0) await this.own();
      }
      return { segments: segments.map(({ id, size }) => ({ id, size })), layout: this.layout };
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  async write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    const fence = this.fence ?? (await this.own());
    try {
      const tail = this.tail?.segment === segment ? this.tail : await this.openTail(fence, segment);
      fence.checkOwner();
      this.checkNotOverwritten(fence, tail, offset + bytes.length);
      tail.end = offset + bytes.length;
      this.shortWrites = bytes.length <= SHORT_WRITE ? this.shortWrites + 1 : 0;
      if (this.shortWrites > STREAK && offset > 0 && tail.end > tail.zerosEnd)
        await this.preallocateZeros(fence, tail, offset);
      if (bytes.length <= SMALL_WRITE) writeAllSync(tail.fd, offset, bytes);
      else await writeAll(tail.fd, offset, bytes);
      await this.syncer.sync(tail.fd);
      if (offset === 0 || !this.listed.includes(segment)) {
        await syncFolder(this.name);
        this.listed = [segment, ...this.listed.slice(0, 1)];
      }
      // If the folder is still this broker's now, any later owner will find these bytes.
      fence.check();
    } catch (error) {
      this.fail(error);
    }
  }

  /** Pads the file with zeros, synced separately: a crash that tore both a batch and padding would look like damage. */
  private async preallocateZeros(fence: Fence, tail: Tail, offset: number): Promise<void> {
    const { segmentSize, reserve } = this.layout;
    // The padding ends at the segment size, so that a full segment has none left.
    const end = Math.min(offset + ZEROS_AHEAD, segmentSize - (segmentSize % SECTOR_SIZE));
    if (end <= tail.end || this.free() < reserve + 2 * ZEROS_AHEAD) {
      this.shortWrites = 0;
      return;
    }
    tail.zerosEnd = end;
    // Write synchronously: on a thread, the zeros could overwrite a later `writeSync`. Write a sector at a time: one
    // large write would be cached in large pages, which are slower to sync.
    const zeros = new Uint8Array(SECTOR_SIZE);
    for (let at = offset; at < end; at += SECTOR_SIZE) writeAllSync(tail.fd, at, zeros);
    await fdatasync(tail.fd);
    fence.checkOwner();
  }

  /**
   * Copying a backup over the folder keeps every file's name and inode, so only the size shows it. On Linux, asking for
   * the size makes the next write change the file's time, which slows its sync by a third. So among the short writes into
   * preallocated zeros, where a shorter file still shows later, it asks only now and then.
   */
  private checkNotOverwritten(fence: Fence, tail: Tail, writeEnd: number): void {
    if (writeEnd < tail.zerosEnd && elapsed() < this.nextSizeCheck) return;
    this.nextSizeCheck = elapsed() + SIZE_CHECK_INTERVAL;
    if (fs.fstatSync(tail.fd).size < Math.max(tail.end, tail.zerosEnd)) {
      fence.lose(`its file ${segmentName(tail.segment)} was overwritten`);
    }
  }

  /** Opens its own descriptor, because a thread may still be using the one in `tail`. */
  writeSync(segment: number, offset: number, bytes: Uint8Array): void {
    const { fence } = this;
    if (!fence) throw new Error(`${this.name} has not been opened for writing`);
    try {
      const fd = withDescriptorsNow(() => fence.openToWrite(segmentName(segment)));
      try {
        if (fs.fstatSync(fd).size < offset) fence.lose(`its file ${segmentName(segment)} was overwritten`);
        if (this.tail?.segment === segment) {
          this.tail.end = offset + bytes.length;
          // The file may have just been padded with zeros, which must be synced first.
          if (this.tail.zerosEnd > offset) fs.fdatasyncSync(fd);
        }
        writeAllSync(fd, offset, bytes);
        fs.fdatasyncSync(fd);
      } finally {
        closeDescriptor(fd);
      }
      withDescriptorsNow(() => syncFolderNow(this.name));
      fence.check();
    } catch (error) {
      this.fail(error);
    }
  }

  read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    const path = join(this.name, segmentName(segment));
    const readFrom = (fd: number): Promise<void> => {
      // A folder that has been replaced may have a file of this name, with another broker's messages.
      this.fence?.checkOwner();
      return readAll(fd, path, offset, into);
    };
    return this.reads.run(() => withFile(path, readFrom)).catch((error) => this.fail(error));
  }

  readSync(segment: number, offset: number, into: Uint8Array): void {
    const fd = withDescriptorsNow(() => fs.openSync(join(this.name, segmentName(segment)), 'r'));
    try {
      this.fence?.checkOwner();
      // The engine checks each record, so it notices a read that comes back short.
      fs.readSync(fd, into, 0, into.length, offset);
    } finally {
      closeDescriptor(fd);
    }
  }

  async truncate(segment: number, size: number): Promise<void> {
    const fence = await this.own();
    try {
      const tail = await this.openTail(fence, segment);
      fence.check();
      tail.end = tail.zerosEnd = size;
      await ftruncate(tail.fd, size);
      await fdatasync(tail.fd);
      fence.check();
    } catch (error) {
      this.fail(error);
    }
  }

  async remove(segment: number): Promise<void> {
    const fence = await this.own();
    try {
      if (this.tail?.segment === segment) this.closeTail(fence);
      await fence.remove(segmentName(segment));
      await syncFolder(this.name);
    } catch (error) {
      this.fail(error);
    }
  }

  free(): number {
    try {
      return diskSpace(this.name, this.blockSize).free;
    } catch (error) {
      this.fail(error);
    }
  }

  /**
   * Rejects with `LEVERET_IN_USE` if another broker changed the folder while it was being read. The opener then gets
   * that error, in place of the damage or the failed write that the change caused.
   */
  async close(): Promise<void> {
    const { lock, fence, listing, refusal, releaseReserve } = this;
    this.lock = this.fence = this.owning = this.takeover = undefined;
    this.listed = [];
    this.listing = this.refusal = this.releaseReserve = undefined;
    try {
      if (refusal) throw refusal;
      if (fence) await this.releaseOwnership(fence, lock as number);
      else if (listing && fs.existsSync(this.name)) requireSame(this.name, listing, await listFolder(this.name));
    } finally {
      releaseReserve?.();
      if (lock !== undefined) closeDescriptor(lock);
    }
  }

  /** A broker that has lost the folder changes nothing in it, and only closes its files. */
  private async releaseOwnership(fence: Fence, lock: number): Promise<void> {
    try {
      this.closeTail(fence);
      fence.check();
      fs.ftruncateSync(lock);
    } catch (error) {
      if (!fence.isLost) throw error;
    } finally {
      await fence.release();
    }
  }

  private own(): Promise<Fence> {
    const takeOver = async (): Promise<Fence> => {
      if (!this.takeover) throw new Error(`${this.name} has not been opened for writing`);
      try {
        this.lock ??= await withDescriptors(() => lockFolder(this.name));
        this.fence = await this.takeover.complete(this.lock);
        return this.fence;
      } catch (error) {
        if (isInUse(error)) this.refusal = error;
        throw error;
      }
    };
    this.owning ??= takeOver();
    return this.owning;
  }

  /** Throws the error, or a clearer one if the cause is that this broker no longer owns the folder. */
  private fail(error: unknown): never {
    this.fence?.inspect();
    throw error;
  }

  private openTail(fence: Fence, segment: number): Promise<Tail> {
    const open = (): Tail => {
      if (this.tail?.segment === segment) return this.tail;
      this.closeTail(fence);
      this.tail = { segment, fd: fence.openToWrite(segmentName(segment)), end: 0, zerosEnd: 0 };
      return this.tail;
    };
    return retryWhileBusy(() => withDescriptors(open));
  }

  /** Removes the zero padding and closes the file. That needs no sync, because recovery ignores padding. */
  private closeTail(fence: Fence): void {
    const { tail } = this;
    this.tail = undefined;
    if (!tail) return;
    try {
      fence.check();
      const { size } = fs.fstatSync(tail.fd);
      const hasZeros = tail.zerosEnd > tail.end && size > tail.end;
      if (hasZeros) fs.ftruncateSync(tail.fd, tail.end);
      fence.expectClosed(segmentName(tail.segment), hasZeros ? tail.end : size);
    } finally {
      closeDescriptor(tail.fd);
    }
  }
}
