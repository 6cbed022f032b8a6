import type { MemoryLimit, Size } from '@berthage/contracts';
import type { WorkerRecord } from './workers.store';

/** A worker whose working set is above this share of its size claims nothing. */
const CROWDED_SHARE = 0.8;

type Sized = Pick<WorkerRecord, 'size' | 'grownSize'>;

/** The size that a worker has now, which is larger than the one that it started with while it is grown. */
export function currentSizeOf({ size, grownSize }: Sized): Size | null {
  return grownSize ?? size;
}

export function memoryLimitOf(worker: Sized): MemoryLimit {
  const limitMib = currentSizeOf(worker)?.memoryMib ?? null;
  return { limitMib, crowdedAboveMib: limitMib && Math.floor(limitMib * CROWDED_SHARE) };
}

/**
 * Whether the worker's SDK supports growth. Such an SDK collects garbage by itself, which V8 would put off because the
 * heap limit is far away.
 */
export function hasGrowFeature({ features }: Pick<WorkerRecord, 'features'>): boolean {
  return features.includes('grow');
}
