import { createHash } from 'node:crypto';

/** Random choices that depend on the seed alone. */
export class Random {
  #seed;
  #draws = 0;

  constructor(seed) {
    this.#seed = seed;
  }

  #fraction() {
    return (
      createHash('sha256')
        .update(`${this.#seed} ${this.#draws++}`)
        .digest()
        .readUInt32BE() /
      2 ** 32
    );
  }

  chance(probability) {
    return this.#fraction() < probability;
  }

  /** An integer from `low` to `high`, both included. */
  between(low, high) {
    return low + Math.floor(this.#fraction() * (high - low + 1));
  }

  /** One of the items, or undefined if there is none. */
  pick(items) {
    const list = [...items];
    return list[this.between(0, list.length - 1)];
  }

  /** The item of one `[weight, item]` pair. */
  weighted(pairs) {
    let rest = this.#fraction() * pairs.reduce((sum, [weight]) => sum + weight, 0);
    for (const [weight, item] of pairs) {
      rest -= weight;
      if (rest < 0) return item;
    }
    return pairs.at(-1)[1];
  }
}
