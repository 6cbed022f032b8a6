import { createHash } from 'node:crypto';

/** A linear congruential generator. The seed is hashed, so that seeds next to each other start far apart. */
export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = createHash('sha256').update(String(seed)).digest().readUInt32BE();
  }

  fraction() {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return this.state / 2 ** 32;
  }

  chance(probability: number) {
    return this.fraction() < probability;
  }

  between(least: number, most: number) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  pick<Item>(items: readonly Item[]) {
    return items[this.between(0, items.length - 1)] as Item;
  }
}
