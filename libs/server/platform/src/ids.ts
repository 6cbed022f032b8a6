import { randomFillSync } from 'node:crypto';

export type IdPrefix =
  | ('usr' | 'org' | 'rol' | 'inv' | 'crd' | 'rtk' | 'tru' | 'aud' | 'req')
  | ('prj' | 'env' | 'key' | 'sec' | 'art' | 'ins' | 'dep' | 'wrk' | 'grw')
  | ('run' | 'blk' | 'sch' | 'inc' | 'whk' | 'msg');

const TICK_LENGTH = 11;

const entropy = Buffer.alloc(8 * 512);
let entropyUsed = entropy.length;
let lastTick = 0;

const encodeTick = (tick: number): string => tick.toString(32).padStart(TICK_LENGTH, '0');

/** Ids sort by the time they were made (strictly, within a process), which gives lists and queues their order. */
export function newId(prefix: IdPrefix): string {
  lastTick = Math.max(lastTick + 1, Date.now() * 1000);
  if (entropyUsed === entropy.length) {
    randomFillSync(entropy);
    entropyUsed = 0;
  }
  return `${prefix}_${encodeTick(lastTick)}${entropy.toString('hex', entropyUsed, (entropyUsed += 8))}`;
}

/** Sorts after every id that was made before `time`, and before the rest. */
export function firstIdAt(prefix: IdPrefix, time: Date): string {
  return `${prefix}_${encodeTick(time.getTime() * 1000)}`;
}

export function timeOfId(id: string): number {
  const start = id.indexOf('_') + 1;
  return parseInt(id.slice(start, start + TICK_LENGTH), 32) / 1000;
}
