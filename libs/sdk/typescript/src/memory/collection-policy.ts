import { MIB } from '../monitor/shared.js';

/** Less than this changes no figure that matters. */
export const NOTABLE_BYTES = 8 * MIB;
/** Above this share of the limit, garbage is collected whatever it costs, so that only live memory can reach the limit. */
const PRESSED_SHARE = 0.65;
/** A collection that nothing urges waits this many times as long as the last one took. */
export const REST = { close: 15, thrifty: 500 };

export interface Situation {
  /** What a collection might free: fresh memory, and that of steps and runs which have ended. */
  doubtful: number;
  /** The part of that which is likely to be alive, or to be given back for certain. */
  likelyNews: number;
  held: number;
  /** The working set, or what it will be once the counted memory has been touched. */
  used: number;
  limit: number;
  /** The time since the last full collection, as a multiple of the time that it took. */
  rest: number;
  isThrifty: boolean;
}

/** Only a full collection tells what a run holds from what it has dropped. It stops the worker for a time that grows with the heap. */
export function isCollectionDue({ doubtful, likelyNews, held, used, limit, rest, isThrifty }: Situation): boolean {
  // Memory that has kept turning out to be alive is given a longer stride.
  const stride = limit / (likelyNews > doubtful / 2 ? 10 : 20);
  if (used > PRESSED_SHARE * limit && doubtful >= stride) return true;
  if (doubtful < NOTABLE_BYTES) return false;
  if (isThrifty) return rest >= REST.thrifty;
  // Collections at each doubling cost, in all, about twice as much as the last one.
  return likelyNews >= Math.max(NOTABLE_BYTES, held) || rest >= REST.close;
}
