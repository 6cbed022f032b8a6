import { randomFillSync } from 'node:crypto';

export type IdPrefix =
  | ('usr' | 'org' | 'rol' | 'inv' | 'crd' | 'tru' | 'aud' | 'req')
  | ('prj' | 'env' | 'key' | 'sec' | 'art' | 'ins' | 'dep' | 'wrk' | 'run' | 'inc' | 'whk' | 'msg');

const entropy = Buffer.alloc(8 * 512);
let entropyUsed = entropy.length;
let lastTick = 0;

/** Ids sort by the time they were made (strictly, within a process), which gives lists and queues their order. */
export function newId(prefix: IdPrefix): string {
  lastTick = Math.max(lastTick + 1, Date.now() * 1000);
  if (entropyUsed === entropy.length) {
    randomFillSync(entropy);
    entropyUsed = 0;
  }
  return `${prefix}_${lastTick.toString(32).padStart(11, '0')}${entropy.toString('hex', entropyUsed, (entropyUsed += 8))}`;
}
