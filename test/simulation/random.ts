/** Mulberry32: the same seed gives the same history on every machine. */
export class Random {
  constructor(private state: number) {}

  fraction() {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 15), this.state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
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
