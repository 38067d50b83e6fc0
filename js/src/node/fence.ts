// Stops a broker that has lost its folder from confirming or damaging anything, even where the lock is not exclusive.
//
// A broker owns the folder while its owner file exists, and a new owner deletes that file. Checking for it is not
// enough, since a process can be paused between a check and its next call. So that call must be harmless too:
// - A write goes through a descriptor that was opened before the check. A new owner replaces the files that could be
//   open with copies (see takeover.ts), so a late write goes to a file that is no longer in the folder.
// - A file enters or leaves the folder by a rename from or to a temporary name that was made before the check. A new
//   owner deletes those names, so a late rename fails.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { closeDescriptor, withDescriptors } from './descriptors';
import { codeOf, retryWhileBusy } from './file-errors';
import { LOCK_FILE } from './folder-files';
import { elapsed } from './real-time';

/** A folder's change time moves in ticks, so for this many milliseconds it may not show a second change. */
const CLOCK_TICK = 20;
/** Milliseconds after which files are checked even if the folder's change time, which may be coarse, is the same. */
const RECHECK_INTERVAL = 1000;
/** How many of the newest segments are looked at when there is no sign that anybody else has changed the folder. */
const NEWEST = 16;

/** An open file is known by its inode. A closed one is known by its size, as some mounts renumber closed files. */
type Identity = { ino: bigint } | { size: bigint };

const statOf = (path: string) => fs.statSync(path, { bigint: true, throwIfNoEntry: false });

export class Fence {
  /** The name of this broker's owner file. */
  readonly name: string;
  private readonly ownerFile: string;
  private readonly lock: Identity;
  private readonly segments = new Map<string, Identity>();
  private loss: Error | undefined;
  private folderStamp: bigint | undefined;
  private changedAt = 0;
  private inspectedAt = 0;

  /** Creates the owner file. */
  constructor(
    private readonly folder: string,
    lockFd: number,
  ) {
    const { randomBytes }: typeof import('node:crypto') = require('node:crypto');
    this.name = `owner-${randomBytes(8).toString('hex')}`;
    this.ownerFile = join(folder, this.name);
    this.lock = { ino: fs.fstatSync(lockFd, { bigint: true }).ino };
    fs.closeSync(fs.openSync(this.ownerFile, 'wx', 0o600));
  }

  get isLost(): boolean {
    return this.loss !== undefined;
  }

  private expectOpen(name: string, fd: number): void {
    this.segments.set(name, { ino: fs.fstatSync(fd, { bigint: true }).ino });
  }

  expectClosed(name: string, size: number): void {
    this.segments.set(name, { size: BigInt(size) });
  }

  /** Throws if another broker has taken over, or the folder has gone. It takes one system call. */
  checkOwner(): void {
    if (this.loss || !fs.existsSync(this.ownerFile)) this.inspect();
  }

  /** Also throws if the lock file or a segment has gone. While the folder does not change, it takes two system calls. */
  check(): void {
    this.checkOwner();
    const now = elapsed();
    const stamp = statOf(this.folder)?.ctimeNs;
    if (stamp !== this.folderStamp) {
      this.folderStamp = stamp;
      this.changedAt = now;
      this.inspect();
    } else if (this.inspectedAt <= this.changedAt + CLOCK_TICK || now > this.inspectedAt + RECHECK_INTERVAL) {
      this.inspect(NEWEST);
    }
  }

  /** Throws if the folder is lost, naming the cause. It looks at this many of the newest segments. */
  inspect(count = Infinity): void {
    if (this.loss) throw this.loss;
    this.inspectedAt = elapsed();
    if (!statOf(this.ownerFile)) {
      this.lose(
        statOf(join(this.folder, LOCK_FILE))
          ? `another broker has opened it, or it was replaced, since the file ${this.name} is gone`
          : 'it was deleted, moved or emptied',
      );
    }
    for (const [name, identity] of [[LOCK_FILE, this.lock] as const, ...[...this.segments].slice(-count)]) {
      const stats = statOf(join(this.folder, name));
      if (!stats) this.lose(`its file ${name} was deleted or moved`);
      const isSame = 'ino' in identity ? stats.ino === identity.ino : stats.size === identity.size;
      if (!isSame) this.lose(`its file ${name} was replaced`);
    }
  }

  /** Makes every later check fail. */
  lose(cause: string): never {
    const text = `This broker no longer owns the folder ${this.folder}: ${cause}`;
    this.loss ??= Object.assign(new Error(text), { code: 'LEVERET_FOLDER_LOST' });
    throw this.loss;
  }

  /** Opens an empty file under a temporary name, for `install`. */
  stage(): number {
    this.check();
    return this.changeFolder(() => fs.openSync(`${this.ownerFile}.new`, 'w', 0o600));
  }

  /** Gives the staged file its name, replacing any file that has it. */
  install(name: string, fd: number): void {
    this.check();
    this.changeFolder(() => fs.renameSync(`${this.ownerFile}.new`, join(this.folder, name)));
    this.expectOpen(name, fd);
  }

  /** Opens a segment for writing, and creates it if it is new. */
  openToWrite(name: string): number {
    const isNew = !this.segments.has(name);
    const fd = isNew ? this.stage() : fs.openSync(join(this.folder, name), fs.constants.O_WRONLY);
    try {
      if (isNew) {
        this.install(name, fd);
      } else {
        this.inspect(NEWEST);
        this.expectOpen(name, fd);
      }
      return fd;
    } catch (error) {
      closeDescriptor(fd);
      throw error;
    }
  }

  async remove(name: string): Promise<void> {
    const bin = `${this.ownerFile}.old`;
    this.check();
    // Not recursive, or it would bring back a folder that has just been deleted.
    this.changeFolder(() => fs.existsSync(bin) || fs.mkdirSync(bin, 0o700));
    await retryWhileBusy(() => {
      this.check();
      this.changeFolder(() => fs.renameSync(join(this.folder, name), join(bin, name)));
      this.segments.delete(name);
    });
    await retryWhileBusy(() => fs.promises.unlink(join(bin, name)));
    this.check();
    try {
      this.changeFolder(() => fs.rmdirSync(bin));
    } catch (error) {
      // Windows and NFS keep a deleted file listed while somebody has it open. The next removal tries again.
      if (!['ENOTEMPTY', 'EBUSY', 'EPERM'].includes(codeOf(error))) throw error;
    }
  }

  /** Deletes the owner file, and any temporary files of this broker's. */
  async release(): Promise<void> {
    await deleteAll(this.folder, [`${this.name}.new`, `${this.name}.old`, this.name]);
  }

  /** Records the folder's change time, so that only a later change triggers a check of every segment. */
  acceptFolder(): void {
    this.folderStamp = statOf(this.folder)?.ctimeNs;
    this.changedAt = elapsed();
  }

  private changeFolder<Result>(change: () => Result): Result {
    const result = change();
    this.acceptFolder();
    return result;
  }
}

/** Ends the ownership of other brokers. After this, none of them can confirm, create or remove anything. */
export async function revoke(folder: string, owners: string[]): Promise<void> {
  await deleteAll(folder, owners);
  // Listed only now, because an owner could make a temporary name until its owner file was gone.
  const names = await withDescriptors(() => fs.readdirSync(folder));
  const isAbandoned = (name: string): boolean =>
    /^owner-[0-9a-f]{16}\.(new|old)$/.test(name) && !names.includes(name.slice(0, -'.new'.length));
  await deleteAll(folder, names.filter(isAbandoned));
}

async function deleteAll(folder: string, names: string[]): Promise<void> {
  for (const name of names) {
    await retryWhileBusy(() => withDescriptors(() => fs.rmSync(join(folder, name), { recursive: true, force: true })));
  }
}
