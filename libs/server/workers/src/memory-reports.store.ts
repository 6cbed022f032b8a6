import type { MemoryReport } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';

const SAVE_MEMORY_REPORT = new Statement<{ workerId: string; sequence: number; report: string }>(
  'save-memory-report',
  `INSERT INTO memory_reports AS old (worker_id, sequence, report, at) VALUES (@workerId, @sequence, @report, now())
  ON CONFLICT (worker_id) DO UPDATE SET sequence = excluded.sequence, report = excluded.report, at = excluded.at
  WHERE old.sequence < excluded.sequence`,
);

/** False if a later one has arrived already. */
export async function saveMemoryReport(db: Queries, workerId: string, report: MemoryReport): Promise<boolean> {
  const { sequence } = report;
  return (await SAVE_MEMORY_REPORT.execute(db, { workerId, sequence, report: JSON.stringify(report) })) > 0;
}

export async function findMemoryReport(db: Queries, workerId: string): Promise<(MemoryReport & { at: Date }) | null> {
  const row = await db.memoryReport.findUnique({ where: { workerId } });
  return row && { ...(JSON.parse(row.report) as MemoryReport), at: row.at };
}
