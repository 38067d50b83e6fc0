// Makes a broker the owner of a folder that it has read, whose last owner may still be running.
import { Buffer } from 'node:buffer';
import * as fs from 'node:fs';
import { constants, hostname } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Segment } from '../storage/storage';
import { closeDescriptor, withDescriptors, withFile } from './descriptors';
import { Fence, revoke } from './fence';
import { codeOf, retryWhileBusy } from './file-errors';
import { type Listing, listFolder, readAll, segmentName, syncFolder, writeAll, ZEROS_AHEAD } from './folder-files';
import { folderInUse } from './folder-lock';

const fsync = promisify(fs.fsync);

const SPARE_SEGMENT = 2 ** 32 - 1;
const PIECE = 1 << 20;

/** A segment that the last owner may have open, with its last bytes as they were before the reading. */
interface Exposed extends Segment {
  end: Buffer;
}

/**
 * Opening writes nothing until the journal has been read and found sound. This records what the folder held before the
 * reading, and `complete` refuses the folder if that has changed since.
 */
export class Takeover {
  private constructor(
    private readonly folder: string,
    readonly listing: Listing,
    private readonly exposed: Exposed[],
  ) {}

  /** `mayHaveOwner` is for a sign, other than an owner file, that the last broker did not close the folder. */
  static async begin(folder: string, listing: Listing, mayHaveOwner: boolean): Promise<Takeover> {
    const { segments, owners } = listing;
    // It may have a marker open too, but that needs no copy. A whole one gets no other bytes, and a torn one is removed.
    const last =
      mayHaveOwner || owners.length > 0 ? segments.slice(segments.at(-1)?.id === SPARE_SEGMENT ? -2 : -1) : [];
    const exposed = [];
    for (const segment of last) exposed.push({ ...segment, end: await endOf(folder, segment) });
    return new Takeover(folder, listing, exposed);
  }

  async complete(lockFd: number): Promise<Fence> {
    const { folder, listing } = this;
    const fence = await withDescriptors(() => new Fence(folder, lockFd));
    try {
      // A changed folder has a live owner, which keeps it. Of two brokers opening together, at least one sees the other.
      const { segments, owners } = await listFolder(folder, listing);
      requireSame(folder, listing, { segments, owners: owners.filter((name) => name !== fence.name) });
      const signature = `process ${process.pid} on ${hostname()}\n`;
      fs.ftruncateSync(lockFd, fs.writeSync(lockFd, signature, 0));
      await revoke(folder, listing.owners);
      fence.acceptFolder();
      requireSame(folder, listing.segments, (await listFolder(folder, listing)).segments);
      for (const { id, size } of listing.segments) fence.expectClosed(segmentName(id), size);
      for (const segment of this.exposed) await this.replaceWithCopy(fence, segment);
      // This also makes durable a killed broker's last removal, which the next one must not overtake.
      await syncFolder(folder);
      return fence;
    } catch (error) {
      await fence.release();
      throw error;
    }
  }

  private async replaceWithCopy(fence: Fence, segment: Exposed): Promise<void> {
    const { folder } = this;
    const name = segmentName(segment.id);
    const fd = await withDescriptors(() => fence.stage());
    try {
      await copyTo(fd, folder, segment);
      await this.requireSameEnd(segment);
      await fsync(fd);
      await retryWhileBusy(() => fence.install(name, fd));
      fence.expectClosed(name, segment.size);
    } catch (error) {
      // A store on a full disk must still open, so that it can be drained. It does without the copy.
      if (codeOf(error) !== 'ENOSPC' && (error as NodeJS.ErrnoException).errno !== -constants.errno.EDQUOT) throw error;
      fs.ftruncateSync(fd);
      await this.requireSameEnd(segment);
    } finally {
      closeDescriptor(fd);
    }
  }

  private async requireSameEnd(segment: Exposed): Promise<void> {
    if (!segment.end.equals(await endOf(this.folder, segment))) throw changedError(this.folder);
  }
}

const changedError = (folder: string): Error =>
  folderInUse(folder, 'another broker, which changed it while it was being read');

/** Throws `LEVERET_IN_USE` if two readings of a folder differ. */
export function requireSame<Found>(folder: string, before: Found, after: Found): void {
  if (JSON.stringify(before) !== JSON.stringify(after)) throw changedError(folder);
}

/** A write that changes no size lands on the zeros ahead of the journal's end, so it shows in these bytes. */
async function endOf(folder: string, { id, size }: Segment): Promise<Buffer> {
  const path = join(folder, segmentName(id));
  const end = Buffer.allocUnsafeSlow(Math.min(ZEROS_AHEAD, size));
  await withFile(path, (fd) => readAll(fd, path, size - end.length, end));
  return end;
}

function copyTo(copyFd: number, folder: string, { id, size }: Segment): Promise<void> {
  const path = join(folder, segmentName(id));
  return withFile(path, async (fd) => {
    const buffer = Buffer.allocUnsafeSlow(Math.min(PIECE, size));
    for (let offset = 0; offset < size; offset += PIECE) {
      const piece = buffer.subarray(0, size - offset);
      await readAll(fd, path, offset, piece);
      await writeAll(copyFd, offset, piece);
    }
  });
}
