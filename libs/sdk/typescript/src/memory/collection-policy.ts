import { MIB } from '../monitor/shared.js';

/** An amount below this is too small to change any figure that matters. */
export const NOTABLE_BYTES = 8 * MIB;
/** Above this share of the limit, garbage is collected whatever it costs, so that only live memory can reach the limit. */
const PRESSED_SHARE = 0.65;
/** A collection that is not urgent waits this many times as long as the last one took. */
export const REST = { detailed: 15, coarse: 500 };

export interface Situation {
  /** What a collection might free: fresh memory, and that of steps and runs which have ended. */
  doubtful: number;
  /**
   * The part of `doubtful` that is likely to be alive, or is sure to be freed. Collecting it would change a run's
   * figure.
   */
  likelyNews: number;
  held: number;
  /** The working set, or what it will be once the counted memory has been touched. */
  used: number;
  limit: number;
  /** The time since the last full collection, as a multiple of the time that it took. */
  rest: number;
  isCoarse: boolean;
}

/** Only a full collection tells what a run holds from what it has dropped. It stops the worker for a time that grows with the heap. */
export function isCollectionDue({ doubtful, likelyNews, held, used, limit, rest, isCoarse }: Situation): boolean {
  // If the memory has kept turning out to be alive, more of it may build up between collections.
  const stride = limit / (likelyNews > doubtful / 2 ? 10 : 20);
  if (used > PRESSED_SHARE * limit && doubtful >= stride) return true;
  if (doubtful < NOTABLE_BYTES) return false;
  if (isCoarse) return rest >= REST.coarse;
  // Collecting whenever the memory has doubled costs, in all, about twice as much as the last collection.
  return likelyNews >= Math.max(NOTABLE_BYTES, held) || rest >= REST.detailed;
}
