// The AI SDK makes its ids, such as an approval's, with Math.random and outside any step, and has no public option for
// another generator. So in a run that uses the adapter, code outside steps draws numbers that a replay draws again.
import { createHash } from 'node:crypto';
import type { Execution } from '../execution/execution.js';
import { ownership } from '../execution/ownership.js';

const generators = new WeakMap<Execution, () => number>();
let isInstalled = false;

/** From here on, `Math.random` follows this seed in the calling run's workflow. Its steps and all other code are unaffected. */
export function seedRandom(seed: string): void {
  const execution = ownership.getStore()?.execution;
  if (execution === undefined) return;
  generators.set(execution, generatorOf(seed));
  if (isInstalled) return;
  isInstalled = true;
  const unseeded = Math.random;
  Math.random = () => {
    const owner = ownership.getStore();
    const seeded = owner !== undefined && owner.step === undefined ? generators.get(owner.execution) : undefined;
    return (seeded ?? unseeded)();
  };
}

/** Marsaglia's xorshift128. Journals hold ids that it made, so its numbers must stay the same in every version. */
function generatorOf(seed: string): () => number {
  const digest = createHash('sha256').update(seed).digest();
  let [x, y, z, w] = [0, 4, 8, 12].map((at) => digest.readInt32LE(at)) as [number, number, number, number];
  const next = (): number => {
    const mixed = x ^ (x << 11);
    x = y;
    y = z;
    z = w;
    return (w ^= (w >>> 19) ^ mixed ^ (mixed >>> 8));
  };
  // Two draws fill the 53 bits of a double.
  return () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}
