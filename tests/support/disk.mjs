import { MemoryStorage } from 'leveret/testing';

const RESERVE = 1 << 20;

/** A storage with so little room that publishers are blocked. */
export class LowStorage extends MemoryStorage {
  async open(options) {
    const { segments, layout } = await super.open(options);
    return { segments, layout: { ...layout, reserve: RESERVE } };
  }

  free() {
    return RESERVE - 1;
  }
}
