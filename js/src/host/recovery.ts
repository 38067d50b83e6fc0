// Reads a journal through an engine: to open it, to check it, or to salvage it.
import { Buffer } from 'node:buffer';
import type { Layout, Segment, Storage } from '../storage/storage';
import type * as engine from './generated';
import type { Host } from './host';
import { TolerantReader } from './unreadable';

/** The segment whose presence marks a backup or a salvage that did not finish. */
export const UNFINISHED = 0;

export const DAMAGE_ADVICE =
  "'leveret check' lists the damage, and 'leveret salvage' copies what is whole to a new place.";

const PIECE = 1 << 20;
const PIECES_AHEAD = 4;

/** A stretch of a journal that is not what was written. */
export type Flaw = engine.Flaw;

/** What reading a journal found. */
export type StoreReport = Omit<engine.StoreReport, 'newerVersion'>;

/** Told how many of the bytes that have to be read have been. */
export type OnProgress = (done: number, total: number) => void;

export function describeFlaw({ segment, offset, problem }: Flaw): string {
  return `segment ${segment}, offset ${offset}: ${problem}`;
}

/** The bytes in pieces, each valid until the next is asked for. Reads run ahead of the caller. */
export async function* pieces(
  storage: Pick<Storage, 'read'>,
  extents: engine.Extent[],
  onProgress?: OnProgress,
): AsyncGenerator<{ segment: number; offset: number; bytes: Buffer }> {
  const reading: { segment: number; offset: number; bytes: Buffer; done: Promise<void> }[] = [];
  const total = extents.reduce((sum, { length }) => sum + length, 0);
  const buffers: Buffer[] = [];
  let count = 0;
  let taken = 0;
  async function* takeAllBut(left: number) {
    while (reading.length > left) {
      const [piece] = reading;
      await piece.done;
      reading.shift();
      yield piece;
      taken += piece.bytes.length;
      onProgress?.(taken, total);
    }
  }
  try {
    for (const { segment, offset: start, length } of extents) {
      for (let offset = start; offset < start + length; offset += PIECE) {
        const slot = count++ % PIECES_AHEAD;
        buffers[slot] ??= Buffer.allocUnsafeSlow(Math.min(PIECE, total));
        const bytes = buffers[slot].subarray(0, Math.min(PIECE, start + length - offset));
        const done = storage.read(segment, offset, bytes);
        done.catch(() => {});
        reading.push({ segment, offset, bytes, done });
        yield* takeAllBut(PIECES_AHEAD - 1);
      }
    }
    yield* takeAllBut(0);
  } finally {
    await Promise.allSettled(reading.map(({ done }) => done));
  }
}

export type Writer = Pick<Storage, 'write'>;

interface ScanOptions {
  storage: Storage;
  segments: Segment[];
  layout: Layout;
  /** If nothing is damaged, the host's broker goes on to use this journal. */
  open?: boolean;
  /** Where the undamaged records are copied to. */
  salvageTo?: Writer;
  onProgress?: OnProgress;
}

/** Feeds the engine what it asks for of a journal, and reports what is in it. Rejects if the journal has a newer format. */
export async function scanJournal(host: Host, reading: ScanOptions): Promise<StoreReport> {
  const { storage, layout, open = false, salvageTo, onProgress } = reading;
  const segments = reading.segments.toSorted((a, b) => a.id - b.id);
  if (segments[0]?.id === UNFINISHED) {
    const text = `${storage.name} is a backup or a salvage that did not finish. Delete it, and make it again.`;
    throw Object.assign(new Error(text), { code: 'LEVERET_DAMAGED' });
  }
  const mode = open ? 'open' : salvageTo ? 'salvage' : 'check';
  host.storage('recover', { segments, layout: inWholeBytes(layout), mode });
  // Only a check or a salvage skips unreadable sectors. Opening would cut off a last batch that a retry might read.
  const tolerant = open ? undefined : new TolerantReader(storage);
  for (let plan: engine.Plan | undefined; !plan?.isLast; ) {
    plan = host.storage('plan');
    for await (const { bytes } of pieces(tolerant ?? storage, plan.extents, plan.isLast ? onProgress : undefined)) {
      host.giveStorageBytes(bytes);
      host.storage('scan');
      if (salvageTo) await writeSalvaged(host, salvageTo);
    }
  }
  const { newerVersion, ...found } = host.storage('finish', { free: open ? await storage.free?.() : undefined });
  if (newerVersion) {
    const text = `${storage.name} has format version ${newerVersion}, from a newer Leveret. Upgrade Leveret to open it.`;
    throw Object.assign(new Error(text), { code: 'LEVERET_NEWER_FORMAT' });
  }
  if (salvageTo) await writeSalvaged(host, salvageTo);
  return tolerant?.addDamage(found) ?? found;
}

/** A user's own `Storage` may work its sizes out, as in `quota * 0.05`, and the engine takes 32-bit integers. */
function inWholeBytes({ segmentSize, sectorSize, reserve }: Layout): engine.Layout {
  const whole = (bytes: number): number => Math.min(Math.max(Math.floor(bytes) || 0, 0), 2 ** 32 - 1);
  return { segmentSize: whole(segmentSize), sectorSize: whole(sectorSize), reserve: whole(reserve) };
}

async function writeSalvaged(host: Host, target: Writer): Promise<void> {
  for (let write = host.nextOperation(); write; write = host.nextOperation()) {
    const bytes = Buffer.allocUnsafeSlow(write.length);
    host.takeStorageBytes(bytes);
    await target.write(write.segment, write.offset, bytes);
  }
}

export function damageError(storage: Storage, damage: Flaw[]): Error {
  const more = damage.length > 1 ? `, and in ${damage.length - 1} more places` : '';
  const text = `${storage.name} is damaged at ${describeFlaw(damage[0])}${more}. Nothing was changed. ${DAMAGE_ADVICE}`;
  return Object.assign(new Error(text), { code: 'LEVERET_DAMAGED', damage });
}
