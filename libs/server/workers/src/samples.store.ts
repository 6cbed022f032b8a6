import type { Queries } from '@berthage/platform';

/** A worker has one sample for each stretch of this length, however often it is heard from. */
export const SAMPLE_STEP_MS = 5000;

export async function recordSample(db: Queries, workerId: string, memoryMib: number, peakMemoryMib = 0): Promise<void> {
  await db.$executeRaw`
    INSERT INTO worker_samples AS old (worker_id, at, memory_mib, peak_memory_mib)
    VALUES (${workerId}, date_bin(${SAMPLE_STEP_MS}::float8 * interval '1 ms', now(), 'epoch'), ${memoryMib}, ${Math.max(memoryMib, peakMemoryMib)})
    ON CONFLICT (worker_id, at) DO UPDATE SET memory_mib = excluded.memory_mib,
      peak_memory_mib = greatest(old.peak_memory_mib, excluded.peak_memory_mib)`;
}
