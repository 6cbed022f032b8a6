import type { MemoryReport } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import type { WorkerRecord } from './workers.store';

/** What may have changed since a worker's row was cached. `isLatest` is false if a later report has arrived already. */
type Saved = Pick<WorkerRecord, 'status' | 'features' | 'grownSize' | 'exitedAt'> & { isLatest: boolean };

const SAVE_MEMORY_REPORT = new Statement<{ workerId: string; sequence: number; report: string }, Saved>(
  'save-memory-report',
  `WITH saved AS (
    INSERT INTO memory_reports AS old (worker_id, sequence, report, at) VALUES (@workerId, @sequence, @report, now())
    ON CONFLICT (worker_id) DO UPDATE SET sequence = excluded.sequence, report = excluded.report, at = excluded.at
    WHERE old.sequence < excluded.sequence
    RETURNING 1
  )
  SELECT status, coalesce(features, '{}') AS features, grown_size AS "grownSize", exited_at AS "exitedAt",
    EXISTS (SELECT FROM saved) AS "isLatest"
  FROM workers WHERE id = @workerId`,
  { staysPrepared: true },
);

export function saveMemoryReport(db: Queries, workerId: string, report: MemoryReport): Promise<Saved> {
  return SAVE_MEMORY_REPORT.one(db, { workerId, sequence: report.sequence, report: JSON.stringify(report) });
}

export async function findMemoryReport(db: Queries, workerId: string): Promise<(MemoryReport & { at: Date }) | null> {
  const row = await db.memoryReport.findUnique({ where: { workerId } });
  return row && { ...(JSON.parse(row.report) as MemoryReport), at: row.at };
}
