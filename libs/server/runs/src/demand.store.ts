import { type Queries, Statement } from '@berthage/platform';
import type { Placement } from '@berthage/workers';

// Times are milliseconds since the epoch.

/** The queued runs that need the same kind of worker. */
export interface Demand extends Placement {
  queued: number;
  waitingSince: number;
  escalated: boolean;
}

export interface WorkerLoad {
  workerId: string;
  runs: number;
  /** Unsafe calls that are open, leaving out those of runs that were cancelled or timed out. */
  unsafeCalls: number;
  /** If the worker still holds runs that it was told to drop, when the earliest of them ended. */
  holdsEndedRunSince: number | null;
  /** When the worker's latest attempt ended, or else began. Null if it has never had one. */
  lastBusyAt: number | null;
}

/** Hops from one lane to the next in the queue's index and counts up to `cap` in each, so a long backlog costs no more. */
const DEMAND = `
  WITH RECURSIVE lane AS (
    SELECT '' AS key, NULL::text AS artifact_id, NULL::jsonb AS size, NULL::int AS max_sharing
    UNION ALL
    SELECT next.* FROM lane, LATERAL (
      SELECT run_lane(r.artifact_id, r.size, r.max_sharing), r.artifact_id, r.size, r.max_sharing FROM runs r
      WHERE r.environment_id = @environmentId AND r.status = 'queued' AND run_lane(r.artifact_id, r.size, r.max_sharing) > lane.key
      ORDER BY 1 LIMIT 1) next)
  SELECT lane.artifact_id AS "artifactId", lane.size, lane.max_sharing AS "maxSharing", total.*
  FROM lane, LATERAL (
    SELECT count(*)::int AS queued, round(date_part('epoch', min(waiting_since)) * 1000) AS "waitingSince",
      bool_or(escalated) AS escalated FROM (
      SELECT r.waiting_since, r.escalated FROM runs r
      WHERE r.environment_id = @environmentId AND r.status = 'queued' AND run_lane(r.artifact_id, r.size, r.max_sharing) = lane.key
      ORDER BY r.waiting_since LIMIT @cap::int) head) total
  WHERE lane.key <> '' AND total.queued > 0`;

/** The subquery hides the number of ids from PostgreSQL, which would otherwise plan the statement afresh for each short list. */
const WORKER_LOADS = `
  SELECT w.id AS "workerId", held.*,
    (SELECT round(date_part('epoch', coalesce(ended_at, started_at)) * 1000) FROM attempts
     WHERE worker_id = w.id ORDER BY ordinal DESC LIMIT 1) AS "lastBusyAt"
  FROM unnest((SELECT @workerIds::text[])) AS w(id), LATERAL (
    SELECT count(*)::int AS runs, round(date_part('epoch', min(r.ended_at)) * 1000) AS "holdsEndedRunSince",
      coalesce(sum((SELECT count(*) FROM steps s WHERE s.run_id = r.id AND s.position IS NULL AND r.ended_at IS NULL
                      AND s.status = 'running' AND s.policy IN ('unknown_outcome', 'hold'))), 0)::int AS "unsafeCalls"
    FROM runs r WHERE r.worker_id = w.id) held`;

export interface Work {
  demand: Demand[];
  loads: WorkerLoad[];
}

interface WorkParameters {
  environmentId: string;
  /** The most queued runs that are counted in a lane. */
  cap: number;
  workerIds: readonly string[];
}

/**
 * One statement sees one moment. Between two, a run could be claimed, and would then be counted both in the queue and on its
 * worker, which starts a worker that nothing needs.
 */
const LOAD_WORK = new Statement<WorkParameters, Work>(
  'load-work',
  `SELECT (SELECT coalesce(json_agg(lane), '[]') FROM (${DEMAND}) lane) AS demand,
    (SELECT coalesce(json_agg(load), '[]') FROM (${WORKER_LOADS}) load) AS loads`,
  { staysPrepared: true },
);

/** An environment's queued runs, and what these workers of it hold. */
export async function loadWork(db: Queries, parameters: WorkParameters): Promise<Work> {
  return (await LOAD_WORK.first(db, parameters)) as Work;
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

/** The environments in which the oldest run of some lane has waited for a time within these bounds. */
export async function environmentsWithQueuedRuns(db: Queries, fromMs: number, toMs: number | null): Promise<string[]> {
  return (await ENVIRONMENTS_WITH_QUEUED_RUNS.rows(db, { fromMs, toMs })).map(({ id }) => id);
}

/** The queued runs that any SDK can take, up to `cap`. */
export function countQueuedWithoutWaits(db: Queries, environmentId: string, cap: number): Promise<number> {
  return db.run.count({ where: { environmentId, status: 'queued', hasWaits: false }, take: cap });
}
