import type { Layout } from '../storage/storage';

const FREE_PLAN = 1e9;
const PAID_PLAN = 10e9;
/** No object on the Free plan is larger, whether its gigabyte is 10⁹ bytes or 2³⁰. */
const PAST_FREE_PLAN = 1.1e9;
/** Any less would leave a reserve that one large message could use up. */
const SMALLEST = 8e6;

export function checkMaxSize(maxSize: number | undefined): void {
  if (maxSize !== undefined && !(Number.isInteger(maxSize) && maxSize >= SMALLEST)) {
    throw new TypeError(`Option 'maxSize' must be a whole number of bytes, ${SMALLEST} or more`);
  }
}

/** An object cannot ask for its plan. It is taken to be on the Free plan unless it is too large for that. */
export function defaultMaxSize(databaseSize: number): number {
  return databaseSize > PAST_FREE_PLAN ? PAID_PLAN : FREE_PLAN;
}

/** How large an object's database may grow, and what follows from that for the journal. */
export class SizeLimit {
  readonly layout: Layout;

  constructor(private readonly bytes: number) {
    const scale = Math.max(bytes, SMALLEST);
    this.layout = {
      // Small segments keep the garbage small, and also the replay at each wake-up.
      segmentSize: Math.min(1 << 20, Math.floor(scale / 32)),
      sectorSize: 0,
      reserve: Math.min(64 << 20, Math.floor(scale / 4)),
    };
  }

  /**
   * Never 0, even past the limit. To delete an old segment the journal must first copy what is still live in it, and it
   * starts on that only if it is told of room. A quarter of the reserve is still too little to admit a publisher.
   */
  free(databaseSize: number): number {
    return Math.max(this.bytes - databaseSize, Math.floor(this.layout.reserve / 4));
  }

  /** Whether the broker has stopped taking messages at this size. */
  refusesMessages(databaseSize: number): boolean {
    return this.free(databaseSize) < this.layout.reserve / 2;
  }
}
