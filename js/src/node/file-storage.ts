import * as fs from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { Layout, Segment, Storage } from '../storage/storage';
import { lockFolder, lockFolderToRead } from './folder-lock';
import { Syncer } from './syncer';

const write = promisify(fs.write);
const read = promisify(fs.read);
const fdatasync = promisify(fs.fdatasync);
const fsync = promisify(fs.fsync);
const ftruncate = promisify(fs.ftruncate);

const SEGMENT_FILE = /^(\d{10})\.journal$/;
const SECTOR_SIZE = 4096;
/** A write this small only fills the system's cache, which takes less time than handing it to a thread. */
const SMALL_WRITE = 64 << 10;
/** A sync is much quicker if the file does not grow, so after a streak of writes this short, zeros are laid ahead. */
const SHORT_WRITE = 16 << 10;
const STREAK = 16;
const ZEROS_AHEAD = 1 << 20;

/** The segment that is being written. */
interface Tail {
  segment: number;
  fd: number;
  /** Whether its name is known to be durable. */
  isListed: boolean;
  /** Where the journal's bytes end, and where the zeros after them do. */
  end: number;
  zerosEnd: number;
}

/** A journal in a folder, one file to a segment. */
export class FileStorage implements Storage {
  private lock: number | undefined;
  private hasSigned = false;
  private readonly syncer = new Syncer();
  private tail: Tail | undefined;
  private layout: Layout = { segmentSize: 0, sectorSize: SECTOR_SIZE, reserve: 0 };
  private shortWrites = 0;

  constructor(readonly name: string) {}

  async open({ create }: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }> {
    if (fs.statSync(this.name, { throwIfNoEntry: false })?.isFile()) {
      throw new Error(`${this.name} is a file, but a store is a folder`);
    }
    if (create) await this.createFolder();
    else if (!fs.existsSync(this.name) || this.list().length === 0)
      throw new Error(`There is no journal in ${this.name}`);
    this.lock = create ? lockFolder(this.name) : lockFolderToRead(this.name);
    try {
      // A killed broker may have left a removal that is not durable yet, and the next must not overtake it.
      if (create) await syncFolder(this.name);
      const { blocks, bsize } = fs.statfsSync(this.name);
      const reserve = Math.floor(Math.min(128 << 20, (blocks * bsize) / 4 || Infinity));
      const segmentSize = Math.max(Math.floor(reserve / 8), SECTOR_SIZE);
      this.layout = { segmentSize, sectorSize: SECTOR_SIZE, reserve };
      return { segments: this.list(), layout: this.layout };
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  async write(segment: number, offset: number, bytes: Uint8Array): Promise<void> {
    const tail = this.openTail(segment);
    tail.end = offset + bytes.length;
    this.shortWrites = bytes.length <= SHORT_WRITE ? this.shortWrites + 1 : 0;
    if (this.shortWrites > STREAK && offset > 0 && tail.end > tail.zerosEnd) await this.layZeros(tail, offset);
    if (bytes.length <= SMALL_WRITE) {
      writeAll(tail.fd, offset, bytes);
    } else {
      for (let done = 0; done < bytes.length; ) {
        done += (await write(tail.fd, bytes, done, bytes.length - done, offset + done)).bytesWritten;
      }
    }
    await this.syncer.sync(tail.fd);
    if (!tail.isListed) await syncFolder(this.name);
    tail.isListed = true;
  }

  /** They have a sync of their own: a torn batch with garbled zeros after it would be two flaws, which is damage. */
  private async layZeros(tail: Tail, offset: number): Promise<void> {
    const { segmentSize, reserve } = this.layout;
    // They stop where the segment will, so that a full one has none left.
    const end = Math.min(offset + ZEROS_AHEAD, segmentSize - (segmentSize % SECTOR_SIZE));
    if (end <= tail.end || this.free() < reserve + 2 * ZEROS_AHEAD) {
      this.shortWrites = 0;
      return;
    }
    tail.zerosEnd = end;
    // Not on a thread, where they could land after a `writeSync`. One large write would be cached in large pages, which
    // are slower to sync.
    const zeros = new Uint8Array(SECTOR_SIZE);
    for (let at = offset; at < end; at += SECTOR_SIZE) writeAll(tail.fd, at, zeros);
    await fdatasync(tail.fd);
  }

  /** It has a descriptor of its own, because a thread may still be using the tail's. */
  writeSync(segment: number, offset: number, bytes: Uint8Array): void {
    using(this.openSegment(segment), (fd) => {
      if (this.tail?.segment === segment) {
        this.tail.end = offset + bytes.length;
        // Zeros may have just been laid.
        if (this.tail.zerosEnd > offset) fs.fdatasyncSync(fd);
      }
      writeAll(fd, offset, bytes);
      fs.fdatasyncSync(fd);
    });
    if (process.platform !== 'win32') using(fs.openSync(this.name, 'r'), fs.fsyncSync);
  }

  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    const fd = fs.openSync(this.path(segment), 'r');
    try {
      for (let done = 0; done < into.length; ) {
        const { bytesRead } = await read(fd, into, done, into.length - done, offset + done);
        if (bytesRead === 0) throw new Error(`${this.path(segment)} ends before offset ${offset + into.length}`);
        done += bytesRead;
      }
    } finally {
      fs.closeSync(fd);
    }
  }

  async truncate(segment: number, size: number): Promise<void> {
    const tail = this.openTail(segment);
    tail.end = tail.zerosEnd = size;
    await ftruncate(tail.fd, size);
    await fdatasync(tail.fd);
  }

  async remove(segment: number): Promise<void> {
    if (this.tail?.segment === segment) this.closeTail();
    await fs.promises.unlink(this.path(segment));
    await syncFolder(this.name);
  }

  /** Some network file systems report no size at all. */
  free(): number {
    const { blocks, bavail, bsize } = fs.statfsSync(this.name);
    return blocks === 0 ? Number.MAX_SAFE_INTEGER : bavail * bsize;
  }

  async close(): Promise<void> {
    const { lock, hasSigned } = this;
    this.lock = undefined;
    this.hasSigned = false;
    try {
      this.closeTail();
    } finally {
      if (lock !== undefined) using(lock, (fd) => hasSigned && fs.ftruncateSync(fd));
    }
  }

  private path(segment: number): string {
    return join(this.name, `${String(segment).padStart(10, '0')}.journal`);
  }

  private list(): Segment[] {
    const ids = fs.readdirSync(this.name).flatMap((name) => SEGMENT_FILE.exec(name)?.[1] ?? []);
    return ids.map(Number).map((id) => ({ id, size: fs.statSync(this.path(id)).size }));
  }

  private async createFolder(): Promise<void> {
    const first = fs.mkdirSync(this.name, { recursive: true, mode: 0o700 });
    for (let folder = this.name; first && folder.length >= first.length; folder = dirname(folder)) {
      await syncFolder(dirname(folder));
    }
  }

  private openSegment(segment: number): number {
    return fs.openSync(this.path(segment), fs.constants.O_WRONLY | fs.constants.O_CREAT, 0o600);
  }

  private openTail(segment: number): Tail {
    if (this.tail?.segment === segment) return this.tail;
    // Only now, so that a folder that refuses to open is left exactly as it was.
    if (!this.hasSigned && this.lock !== undefined) {
      this.hasSigned = true;
      fs.ftruncateSync(this.lock);
      fs.writeSync(this.lock, `process ${process.pid} on ${hostname()}\n`, 0);
    }
    this.closeTail();
    this.tail = { segment, fd: this.openSegment(segment), isListed: false, end: 0, zerosEnd: 0 };
    return this.tail;
  }

  /** Cutting the zeros off needs no sync, since they mean nothing. */
  private closeTail(): void {
    const { tail } = this;
    this.tail = undefined;
    if (tail) using(tail.fd, (fd) => tail.zerosEnd > tail.end && fs.ftruncateSync(fd, tail.end));
  }
}

function using(fd: number, use: (fd: number) => unknown): void {
  try {
    use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

function writeAll(fd: number, offset: number, bytes: Uint8Array): void {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(fd, bytes, done, bytes.length - done, offset + done);
}

/** Makes the folder's list of files durable. Windows has no such call, and needs none. */
async function syncFolder(folder: string): Promise<void> {
  if (process.platform === 'win32') return;
  const fd = fs.openSync(folder, 'r');
  await fsync(fd).finally(() => fs.closeSync(fd));
}
