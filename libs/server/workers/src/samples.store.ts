import { type Queries, Statement } from '@berthage/platform';

/** A worker has one sample for each stretch of this length, however often it is heard from. */
export const SAMPLE_STEP_MS = 5000;

const RECORD_SAMPLE = new Statement<{ workerId: string; memoryMib: number; peakMemoryMib: number }>(
  'record-sample',
  `INSERT INTO worker_samples AS old (worker_id, at, memory_mib, peak_memory_mib)
  VALUES (@workerId, date_bin(interval '${SAMPLE_STEP_MS} ms', now(), 'epoch'), @memoryMib, @peakMemoryMib)
  ON CONFLICT (worker_id, at) DO UPDATE SET
    memory_mib = excluded.memory_mib,
    peak_memory_mib = greatest(old.peak_memory_mib, excluded.peak_memory_mib)`,
);

export async function recordSample(db: Queries, workerId: string, memoryMib: number, peakMemoryMib = 0): Promise<void> {
  await RECORD_SAMPLE.execute(db, { workerId, memoryMib, peakMemoryMib: Math.max(memoryMib, peakMemoryMib) });
}
