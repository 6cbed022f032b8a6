import type { WorkerSamples } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { findGrowthsBetween, findWorkersLiveBetween, SAMPLE_STEP_MS } from '@berthage/workers';
import { groupBy } from './add-up';
import { type Span, toTimestamps } from './window';

const MAX_WORKERS = 100;
const MAX_SAMPLES = 360;

const READ_SAMPLES = new Statement<
  { workerIds: string[]; after: Date; before: Date; stepMs: number },
  { workerId: string; at: Date; memoryMib: number; peakMemoryMib: number }
>(
  'read-worker-samples',
  `WITH sample AS (
     SELECT worker_id, at, memory_mib, peak_memory_mib FROM worker_samples
     UNION ALL
     -- A killed worker sent no last heartbeat, so its line ends at the peak that its exit recorded.
     SELECT id, exited_at, peak_memory_mib, peak_memory_mib FROM workers
     WHERE exit->>'verdict' IN ('oom', 'oom_suspected') AND peak_memory_mib IS NOT NULL
   )
   SELECT worker_id AS "workerId", date_bin(@stepMs::float8 * interval '1 ms', at, 'epoch') AS at,
     (array_agg(memory_mib ORDER BY at DESC))[1] AS "memoryMib", max(peak_memory_mib) AS "peakMemoryMib"
   FROM sample
   WHERE worker_id = ANY(@workerIds::text[]) AND at > @after AND at < @before
   GROUP BY 1, 2 ORDER BY 2`,
);

export async function readSamples(
  db: Queries,
  where: { environmentId: string; id: string | undefined },
  span: Span,
): Promise<WorkerSamples> {
  const { from, to } = span;
  const stepMs = Math.ceil((to.getTime() - from.getTime()) / MAX_SAMPLES / SAMPLE_STEP_MS) * SAMPLE_STEP_MS;
  const workers = await findWorkersLiveBetween(db, where, span, MAX_WORKERS);
  const workerIds = workers.map(({ id }) => id);
  const rows = await READ_SAMPLES.rows(db, {
    workerIds,
    after: new Date(from.getTime() - SAMPLE_STEP_MS),
    before: to,
    stepMs,
  });
  const samples = groupBy(rows, ({ workerId }) => workerId);
  const growths = await findGrowthsBetween(db, workerIds, span);

  return {
    ...toTimestamps(span),
    stepMs,
    workers: workers.map(({ id, size, createdAt, exitedAt, exit }) => ({
      id,
      size,
      growths: growths
        .filter(({ workerId }) => workerId === id)
        .map((growth) => ({
          from: growth.createdAt.toISOString(),
          to: growth.endedAt?.toISOString() ?? null,
          memoryMib: growth.size.memoryMib,
        })),
      createdAt: createdAt.toISOString(),
      exitedAt: exitedAt?.toISOString() ?? null,
      verdict: exit?.verdict ?? null,
      samples: (samples.get(id) ?? []).map(({ workerId, at, ...figures }) => ({ at: at.toISOString(), ...figures })),
    })),
  };
}
