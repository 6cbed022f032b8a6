import type { RunError } from '@berthage/contracts';
import { Prisma, type Queries } from '@berthage/platform';
import { laneOf, type Placement } from '@berthage/workers';

const BATCH = 5000;

export interface EndedRun {
  id: string;
  /** Set if a worker still holds the run, and has to be told. */
  workerId: string | null;
}

/** Ends a batch of the unfinished runs that match: as failed with `error`, or else as cancelled. */
async function endRuns(db: Queries, condition: Prisma.Sql, error: RunError | null): Promise<EndedRun[]> {
  return db.$queryRaw<EndedRun[]>`
    UPDATE runs SET status = ${error ? 'failed' : 'cancelled'}::run_status, ended_at = now(),
      error_code = ${error?.code ?? null}, error = ${error && JSON.stringify(error)}
    WHERE id IN (SELECT id FROM runs WHERE ended_at IS NULL AND ${condition} LIMIT ${BATCH} FOR NO KEY UPDATE)
    RETURNING id, worker_id AS "workerId"`;
}

const ago = (ms: number): Prisma.Sql => Prisma.sql`(now() - ${ms}::float8 * interval '1 ms')`;

export function endRun(db: Queries, id: string, error: RunError | null): Promise<EndedRun[]> {
  return endRuns(db, Prisma.sql`id = ${id}`, error);
}

export function cancelEnvironmentRuns(db: Queries, environmentId: string): Promise<EndedRun[]> {
  return endRuns(db, Prisma.sql`environment_id = ${environmentId}`, null);
}

export function failOverdueRuns(db: Queries, error: RunError): Promise<EndedRun[]> {
  return endRuns(db, Prisma.sql`deadline_at < now() AND status <> 'held'`, error);
}

export function failLongHeldRuns(db: Queries, holdMs: number, error: RunError): Promise<EndedRun[]> {
  return endRuns(db, Prisma.sql`status = 'held' AND waiting_since < ${ago(holdMs)}`, error);
}

export function failRunsQueuedFor(
  db: Queries,
  {
    environmentId,
    placement,
    onlyExperiments,
  }: { environmentId: string; placement: Placement; onlyExperiments: boolean },
  queuedBefore: Date,
  error: RunError,
): Promise<EndedRun[]> {
  const condition = Prisma.sql`environment_id = ${environmentId} AND status = 'queued' AND waiting_since <= ${queuedBefore}
    AND run_lane(artifact_id, size, max_sharing) = ${laneOf(placement)} AND (experiment_on IS NOT NULL OR NOT ${onlyExperiments})`;
  return endRuns(db, condition, error);
}

export function failRunsOnArtifact(
  db: Queries,
  environmentId: string,
  artifactId: string,
  error: RunError,
): Promise<EndedRun[]> {
  return endRuns(db, Prisma.sql`environment_id = ${environmentId} AND artifact_id = ${artifactId}`, error);
}

/**
 * Fails the runs that have had `graceMs` on an artifact since the environment left it, which a stop does not do.
 * Experiments ask for old code, and are spared.
 */
export async function failRunsPastOldCode(
  db: Queries,
  environmentId: string,
  artifactId: string,
  graceMs: number,
  error: RunError,
): Promise<EndedRun[]> {
  const [left] = await db.$queryRaw<{ longAgo: boolean | null }[]>`
    SELECT max(coalesce(
      CASE WHEN status = 'stopped'
        THEN (SELECT min(activated_at) FROM deployments WHERE environment_id = d.environment_id AND number > d.number)
        ELSE ended_at END,
      now())) < ${ago(graceMs)} AS "longAgo"
    FROM deployments d WHERE environment_id = ${environmentId} AND artifact_id = ${artifactId}`;
  if (!left?.longAgo) return [];
  const condition = Prisma.sql`environment_id = ${environmentId} AND artifact_id = ${artifactId} AND experiment_on IS NULL AND created_at < ${ago(graceMs)}`;
  return endRuns(db, condition, error);
}
