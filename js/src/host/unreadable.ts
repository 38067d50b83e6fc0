// Lets a check or a salvage go on past the parts of a failing disk that cannot be read.

import type { Storage } from '../storage/storage';
import type { Flaw, StoreReport } from './recovery';

/** A disk loses whole sectors, so a read that fails is repeated in steps of this size. */
const SECTOR = 4096;
/** Stands in for lost bytes. Zeros would not do, since those are allowed at the end of a segment. */
const FILLER = 0xff;

const byPlace = (a: Flaw, b: Flaw): number => a.segment - b.segment || a.offset - b.offset;
const overlap = (a: Flaw, b: Flaw): boolean =>
  a.segment === b.segment && a.offset < b.offset + b.length && b.offset < a.offset + a.length;

/** Joins flaws that touch or overlap. A stretch can be read more than once. */
function joined(flaws: Flaw[]): Flaw[] {
  const all: Flaw[] = [];
  for (const flaw of flaws.toSorted(byPlace)) {
    const last = all.at(-1);
    if (last?.segment !== flaw.segment || last.offset + last.length < flaw.offset) all.push({ ...flaw });
    else last.length = Math.max(last.length, flaw.offset + flaw.length - last.offset);
  }
  return all;
}

export class TolerantReader {
  private readonly lost: Flaw[] = [];

  constructor(private readonly storage: Storage) {}

  async read(segment: number, offset: number, into: Uint8Array): Promise<void> {
    if (await this.tryRead(segment, offset, into)) return;
    for (let start = -(offset % SECTOR); start < into.length; start += SECTOR) {
      const at = offset + Math.max(start, 0);
      const sector = into.subarray(at - offset, start + SECTOR);
      if (await this.tryRead(segment, at, sector)) continue;
      sector.fill(FILLER);
      this.lost.push({ segment, offset: at, length: sector.length, problem: 'the disk cannot read it (EIO)' });
    }
  }

  /** Lists what could not be read as damage, in place of the flaws that the engine found in the filler. */
  addDamage(report: StoreReport): StoreReport {
    if (this.lost.length === 0) return report;
    const { torn, damage, ...rest } = report;
    const isElsewhere = (flaw: Flaw): boolean => !this.lost.some((lost) => overlap(lost, flaw));
    return {
      ...rest,
      ...(torn && isElsewhere(torn) && { torn }),
      damage: [...damage.filter(isElsewhere), ...joined(this.lost)].sort(byPlace),
    };
  }

  private async tryRead(segment: number, offset: number, into: Uint8Array): Promise<boolean> {
    try {
      await this.storage.read(segment, offset, into);
      return true;
    } catch (error) {
      if ((error as { code?: unknown } | undefined)?.code === 'EIO') return false;
      throw error;
    }
  }
}
