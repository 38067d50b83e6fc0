// The names of the files in a store's folder, and the plain calls on them.
import * as fs from 'node:fs';
import { dirname, sep } from 'node:path';
import { promisify } from 'node:util';
import type { Segment } from '../storage/storage';
import { withDescriptors, withFile } from './descriptors';
import { codeOf, nameFile } from './file-errors';

const read = promisify(fs.read);
const write = promisify(fs.write);
const fsync = promisify(fs.fsync);

export const LOCK_FILE = 'lock';
const OWNER_FILE = /^owner-[0-9a-f]{16}$/;
const SEGMENT_FILE = /^\d{10}\.journal$/;
/** The files that a broker may still write to: the spare, the last two segments, and the marker between them. */
const CHANGING = 4;

/** The most zeros that are laid ahead of the journal's end. */
export const ZEROS_AHEAD = 1 << 20;

export const segmentName = (segment: number): string => `${String(segment).padStart(10, '0')}.journal`;

/** What a folder held at one moment. */
export interface Listing {
  /** Oldest first. */
  segments: (Segment & { modified: number })[];
  /** The names of the owner files. */
  owners: string[];
}

/** A broker adds and removes files, but changes only the newest few. So the others' sizes can come from `earlier`. */
export async function listFolder(folder: string, earlier?: Listing): Promise<Listing> {
  const names = (await withDescriptors(() => fs.readdirSync(folder))).sort();
  const settled = new Map(earlier?.segments.slice(0, -CHANGING).map((segment) => [segment.id, segment]));
  const segments = names
    .filter((name) => SEGMENT_FILE.test(name))
    .flatMap((name) => {
      const id = Number.parseInt(name, 10);
      const known = settled.get(id);
      if (known) return known;
      const stats = fs.statSync(`${folder}${sep}${name}`, { throwIfNoEntry: false });
      return stats ? { id, size: stats.size, modified: stats.mtimeMs } : [];
    });
  return { segments, owners: names.filter((name) => OWNER_FILE.test(name)) };
}

export async function readAll(fd: number, path: string, offset: number, into: Uint8Array): Promise<void> {
  for (let done = 0; done < into.length; ) {
    const { bytesRead } = await read(fd, into, done, into.length - done, offset + done).catch((error) => {
      throw nameFile(error, path);
    });
    if (bytesRead === 0) throw new Error(`${path} ends before offset ${offset + into.length}`);
    done += bytesRead;
  }
}

export async function writeAll(fd: number, offset: number, bytes: Uint8Array): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    done += (await write(fd, bytes, done, bytes.length - done, offset + done)).bytesWritten;
  }
}

export function writeAllSync(fd: number, offset: number, bytes: Uint8Array): void {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(fd, bytes, done, bytes.length - done, offset + done);
}

/** Some SMB and FUSE mounts have no way to sync a folder, and say so with an error. Any other error is a failure. */
function allowUnsupported(error: unknown, folder: string): void {
  if (!['EINVAL', 'ENOTSUP', 'ENOSYS'].includes(codeOf(error))) throw nameFile(error, folder);
}

/** Makes the folder's list of files durable. Windows has no such call, and needs none. */
export async function syncFolder(folder: string): Promise<void> {
  if (process.platform === 'win32') return;
  await withFile(folder, (fd) => fsync(fd).catch((error) => allowUnsupported(error, folder)));
}

export function syncFolderNow(folder: string): void {
  if (process.platform === 'win32') return;
  const fd = fs.openSync(folder, 'r');
  try {
    fs.fsyncSync(fd);
  } catch (error) {
    allowUnsupported(error, folder);
  } finally {
    fs.closeSync(fd);
  }
}

export async function createFolder(path: string): Promise<void> {
  const first = fs.mkdirSync(path, { recursive: true, mode: 0o700 });
  for (let folder = path; first && folder.length >= first.length; folder = dirname(folder)) {
    await syncFolder(dirname(folder));
  }
}
