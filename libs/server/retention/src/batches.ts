import { firstIdAt, type IdPrefix, isOutage } from '@berthage/platform';

/** One pass over a table. Each step is one short transaction, and yields how many rows it removed, or why it passed over some. */
export type Pass = AsyncGenerator<number | Error, void>;

export const BATCH_ROWS = 5000;

export const ago = (ms: number): Date => new Date(Math.max(0, Date.now() - ms));

/**
 * Calls `remove` until it removes nothing. If that fails for a reason of its own, the surrounding pass goes on with its
 * next part.
 */
export async function* untilNoneLeft(remove: (limit: number) => Promise<number | { count: number }>): Pass {
  try {
    for (let removed = Infinity; removed > 0;) {
      const result = await remove(BATCH_ROWS);
      yield (removed = typeof result === 'number' ? result : result.count);
    }
  } catch (error) {
    if (isOutage(error)) throw error;
    yield error as Error;
  }
}

/** The ids between these two. */
export interface IdRange {
  after: string;
  before: string;
}

export interface BatchResult {
  /** The last id that was looked at. Null if there was none. */
  last: string | null;
  removed: number;
}

/**
 * Walks the primary key up to the rows made at `until`. Ids are in the order of time, so this needs no index on a time,
 * which every write would pay for. Rows that have to stay are stepped over.
 */
export function oldestFirst(
  prefix: IdPrefix,
  { from = new Date(0), until }: { from?: Date; until: Date },
  remove: (range: IdRange) => Promise<BatchResult>,
): Pass {
  const idAt = (ms: number): string => firstIdAt(prefix, new Date(ms));

  /** One bad row fails its whole batch, so the halves of the time are tried apart, down to the millisecond that it was made in. */
  async function* walk(fromMs: number, untilMs: number, start: string): Pass {
    const before = idAt(untilMs);
    let after = start > idAt(fromMs) ? start : idAt(fromMs);
    try {
      for (
        let stretch = await remove({ after, before });
        stretch.last !== null;
        stretch = await remove({ after, before })
      ) {
        after = stretch.last;
        yield stretch.removed;
      }
    } catch (error) {
      // If the statement fails even with no rows, then no row is to blame, and the pass ends.
      yield (await remove({ after: before, before })).removed;
      if (untilMs - fromMs <= 1) {
        yield new Error(`The rows from ${after} to ${before} stay`, { cause: error });
        return;
      }
      const middleMs = Math.floor((fromMs + untilMs) / 2);
      yield* walk(fromMs, middleMs, after);
      yield* walk(middleMs, untilMs, after);
    }
  }
  return walk(from.getTime(), until.getTime(), '');
}
