import type { Attempt, RunFilter, RunStatus, WaitingFor } from '@berthage/contracts';
import { Prisma, type Queries, Statement } from '@berthage/platform';

export interface SummaryRow {
  id: string;
  projectId: string;
  environment: string;
  workflow: string;
  status: RunStatus;
  waitingFor: WaitingFor | null;
  retryOf: string | null;
  experimentOn: string | null;
  error: string | null;
  stepCount: number;
  journalBytes: number;
  createdAt: Date;
  endedAt: Date | null;
}

export interface RunRow extends SummaryRow {
  input: string | null;
  output: string | null;
  attempts: Attempt[];
}

const SUMMARY_COLUMNS = `
  r.id, r.project_id AS "projectId", (SELECT name FROM environments WHERE id = r.environment_id) AS environment, r.workflow,
  r.status::text, r.retry_of AS "retryOf", r.experiment_on AS "experimentOn", r.error, r.step_count AS "stepCount",
  r.journal_bytes::float8 AS "journalBytes", r.created_at AS "createdAt", r.ended_at AS "endedAt",
  CASE r.status WHEN 'held' THEN 'resolution' WHEN 'queued' THEN (
    SELECT CASE WHEN count(*) = 0 THEN
        (SELECT CASE hosting WHEN 'managed' THEN 'environment_start' ELSE 'worker' END FROM environments WHERE id = r.environment_id)
      WHEN count(d.held_back_since) > 0 THEN 'host_memory'
      WHEN r.size IS NULL AND r.max_sharing IS NULL AND bool_or(d.artifact_id = coalesce(r.artifact_id, d.artifact_id)) THEN 'worker'
      ELSE 'side_worker' END
    FROM deployments d WHERE d.environment_id = r.environment_id AND d.ended_at IS NULL) END AS "waitingFor"`;

const rfc3339 = (column: string): string => `to_char(${column}, 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`;

export const LOAD_RUNS = new Statement<{ ids: readonly string[] }, RunRow>('load-runs', `
    SELECT ${SUMMARY_COLUMNS}, r.input, r.output,
      (SELECT coalesce(json_agg(json_build_object(
         'number', a.number, 'workerId', a.worker_id, 'artifactId', w.artifact_id, 'size', w.size,
         'startedAt', ${rfc3339('a.started_at')}, 'endedAt', ${rfc3339('a.ended_at')}, 'endReason', a.end_reason,
         'charged', a.charged, 'peakMemoryMib', a.peak_memory_mib, 'runsOnWorker', a.runs_on_worker,
         'cpuMs', a.cpu_ms, 'throttledMs', a.throttled_ms) ORDER BY a.number), '[]')
       FROM attempts a, LATERAL (SELECT artifact_id, size FROM workers WHERE id = a.worker_id LIMIT 1) w
       WHERE a.run_id = r.id) AS attempts
    FROM runs r WHERE r.id = ANY(@ids::text[])`);

export function loadSummaries(db: Queries, ids: readonly string[]): Promise<SummaryRow[]> {
  return db.$queryRaw<
    SummaryRow[]
  >`SELECT ${Prisma.raw(SUMMARY_COLUMNS)} FROM runs r WHERE r.id = ANY(${ids}::text[]) ORDER BY r.id`;
}

export function listSummaries(
  db: Queries,
  projectId: string,
  environmentId: string | undefined,
  filter: RunFilter,
): Promise<SummaryRow[]> {
  const { cursor, status, workflow, errorCode, from, to, limit } = filter;
  const conditions = [
    Prisma.sql`r.project_id = ${projectId}`,
    environmentId && Prisma.sql`r.environment_id = ${environmentId}`,
    cursor && Prisma.sql`r.id < ${cursor}`,
    status && Prisma.sql`r.status = ${status}::run_status`,
    (status === 'queued' || status === 'running') && Prisma.sql`r.ended_at IS NULL`,
    workflow && Prisma.sql`r.workflow = ${workflow}`,
    errorCode && Prisma.sql`r.status = 'failed' AND r.error_code = ${errorCode}`,
    from && Prisma.sql`r.created_at >= ${new Date(from)}`,
    to && Prisma.sql`r.created_at < ${new Date(to)}`,
  ].filter((condition) => typeof condition === 'object');
  return db.$queryRaw<SummaryRow[]>`
    SELECT ${Prisma.raw(SUMMARY_COLUMNS)} FROM runs r WHERE ${Prisma.join(conditions, ' AND ')} ORDER BY r.id DESC LIMIT ${limit + 1}`;
}
