import { firstIdAt, type IdPrefix } from '@berthage/platform';

/** One pass over a table. Each step is one short transaction, and yields how many rows it removed. */
export type Pass = AsyncGenerator<number, void>;

export const BATCH_ROWS = 5000;

export const ago = (ms: number): Date => new Date(Math.max(0, Date.now() - ms));

export async function* untilNoneLeft(remove: (limit: number) => Promise<number | { count: number }>): Pass {
  for (let removed = Infinity; removed > 0;) {
    const result = await remove(BATCH_ROWS);
    yield (removed = typeof result === 'number' ? result : result.count);
  }
}

/** The ids between these two. */
export interface IdRange {
  after: string;
  before: string;
}

export interface Stretch {
  /** The last id that was looked at. Null if there was none. */
  last: string | null;
  removed: number;
}

/**
 * Walks the primary key up to the rows made at `until`. Ids are in the order of time, so this needs no index on a time,
 * which every write would pay for. Rows that have to stay are stepped over.
 */
export async function* oldestFirst(
  prefix: IdPrefix,
  { from = new Date(0), until }: { from?: Date; until: Date },
  remove: (range: IdRange) => Promise<Stretch>,
): Pass {
  for (let after: string | null = firstIdAt(prefix, from); after !== null;) {
    const stretch: Stretch = await remove({ after, before: firstIdAt(prefix, until) });
    after = stretch.last;
    yield stretch.removed;
  }
}
