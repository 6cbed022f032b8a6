import { type Queries, Statement } from '@berthage/platform';
import type { Placement } from '@berthage/workers';

/** The queued runs that need the same kind of worker. */
export interface Demand extends Placement {
  queued: number;
  waitingSince: Date;
  escalated: boolean;
}

export interface WorkerLoad {
  workerId: string;
  runs: number;
  /** Unsafe calls that are open, leaving out those of runs that were cancelled or timed out. */
  unsafeCalls: number;
  /** When the earliest ended of the runs that it has been told to drop and still holds. */
  holdsEndedRunSince: Date | null;
  /** When its latest attempt ended, or else began. Null if it has never had one. */
  lastBusyAt: Date | null;
}

/** Hops from one lane to the next in the queue's index and counts up to `cap` in each, so a long backlog costs no more. */
const LOAD_DEMAND = new Statement<{ environmentId: string; cap: number }, Demand>(
  'load-demand',
  `
  WITH RECURSIVE lane AS (
    SELECT '' AS key, NULL::text AS artifact_id, NULL::jsonb AS size, NULL::int AS max_sharing
    UNION ALL
    SELECT next.* FROM lane, LATERAL (
      SELECT run_lane(r.artifact_id, r.size, r.max_sharing), r.artifact_id, r.size, r.max_sharing FROM runs r
      WHERE r.environment_id = @environmentId AND r.status = 'queued' AND run_lane(r.artifact_id, r.size, r.max_sharing) > lane.key
      ORDER BY 1 LIMIT 1) next)
  SELECT lane.artifact_id AS "artifactId", lane.size, lane.max_sharing AS "maxSharing", total.*
  FROM lane, LATERAL (
    SELECT count(*)::int AS queued, min(waiting_since) AS "waitingSince", bool_or(escalated) AS escalated FROM (
      SELECT r.waiting_since, r.escalated FROM runs r
      WHERE r.environment_id = @environmentId AND r.status = 'queued' AND run_lane(r.artifact_id, r.size, r.max_sharing) = lane.key
      ORDER BY r.waiting_since LIMIT @cap::int) head) total
  WHERE lane.key <> ''`,
  { staysPrepared: true },
);

export function loadDemand(db: Queries, environmentId: string, cap: number): Promise<Demand[]> {
  return LOAD_DEMAND.rows(db, { environmentId, cap });
}

/** The subquery hides the number of ids from PostgreSQL, which would otherwise plan the statement afresh for each short list. */
const LOAD_WORKER_LOADS = new Statement<{ workerIds: readonly string[] }, WorkerLoad>(
  'load-worker-loads',
  `
  SELECT w.id AS "workerId", held.*,
    (SELECT coalesce(ended_at, started_at) FROM attempts WHERE worker_id = w.id ORDER BY ordinal DESC LIMIT 1) AS "lastBusyAt"
  FROM unnest((SELECT @workerIds::text[])) AS w(id), LATERAL (
    SELECT count(*)::int AS runs, min(r.ended_at) AS "holdsEndedRunSince",
      coalesce(sum((SELECT count(*) FROM steps s WHERE s.run_id = r.id AND s.position IS NULL AND r.ended_at IS NULL
                      AND s.status = 'running' AND s.policy IN ('unknown_outcome', 'hold'))), 0)::int AS "unsafeCalls"
    FROM runs r WHERE r.worker_id = w.id) held`,
  { staysPrepared: true },
);

export async function loadWorkerLoads(db: Queries, workerIds: readonly string[]): Promise<WorkerLoad[]> {
  return workerIds.length === 0 ? [] : LOAD_WORKER_LOADS.rows(db, { workerIds });
}

const ENVIRONMENTS_WITH_QUEUED_RUNS = new Statement<{ fromMs: number; toMs: number | null }, { id: string }>(
  'environments-with-queued-runs',
  `
  WITH RECURSIVE head(id, lane, since) AS (
    SELECT '', '', NULL::timestamptz
    UNION ALL
    SELECT next.* FROM head, LATERAL (
      SELECT environment_id, run_lane(artifact_id, size, max_sharing), waiting_since::timestamptz FROM runs
      WHERE status = 'queued' AND (environment_id, run_lane(artifact_id, size, max_sharing)) > (head.id, head.lane)
      ORDER BY environment_id, run_lane(artifact_id, size, max_sharing), waiting_since LIMIT 1) next
  ), waiting AS (
    SELECT DISTINCT id FROM head WHERE since <= now() - @fromMs::float8 * interval '1 ms'
      AND coalesce(since > now() - @toMs::float8 * interval '1 ms', true))
  SELECT e.id FROM waiting JOIN environments e USING (id)
  WHERE e.deleted_at IS NOT NULL OR EXISTS (SELECT FROM endpoints WHERE environment_id = e.id)
    OR EXISTS (SELECT FROM deployments WHERE environment_id = e.id AND ended_at IS NULL)`,
);

/** Those in which the oldest run of some lane has waited for a time within these bounds. */
export async function environmentsWithQueuedRuns(db: Queries, fromMs: number, toMs: number | null): Promise<string[]> {
  return (await ENVIRONMENTS_WITH_QUEUED_RUNS.rows(db, { fromMs, toMs })).map(({ id }) => id);
}

/** The queued runs that any SDK can take, up to `cap`. */
export function countQueuedWithoutWaits(db: Queries, environmentId: string, cap: number): Promise<number> {
  return db.run.count({ where: { environmentId, status: 'queued', hasWaits: false }, take: cap });
}
