/**
 * A set for objects that come and go all the time, of which it holds few at once.
 *
 * A long-lived `Set` or `Map` is costly for those. As entries come and go, V8 keeps copying its table, and each discarded table holds
 * on to its entries until the next full garbage collection. Every run's objects would then outlive the run, and slow each collection.
 */
export class ArraySet<Item> implements Iterable<Item> {
  private readonly items: Item[] = [];

  get size(): number {
    return this.items.length;
  }

  /** The item must not be in the set already. */
  add(item: Item): void {
    this.items.push(item);
  }

  delete(item: Item): boolean {
    const at = this.items.indexOf(item);
    if (at !== -1) this.items.splice(at, 1);
    return at !== -1;
  }

  /** Iterates over a copy, so the loop may delete items. */
  [Symbol.iterator](): Iterator<Item> {
    return this.items.slice().values();
  }
}
