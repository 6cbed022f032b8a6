import type { PeakGroup } from '@berthage/capacity';
import type { Size, UsageSummary } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { ACTIVITY_COLUMNS, PEAK_COLUMNS, TIME_COLUMNS, UNCOUNTED_USAGE, UNCOUNTED_WORKERS } from './uncounted.store';
import type { Span } from './window';

export interface ActivityTally {
  environmentId: string;
  /** Null unless the tallies are by workflow. */
  workflow: string | null;
  /** Null unless the tallies are by hour. */
  hour: string | null;
  cpuMillis: number;
  slots: number;
  runs: number;
  attempts: number;
  killedAttempts: number;
  firstAttempts: number;
  queueMs: number;
  maxQueueMs: number;
  backlogMs: number;
  runMs: number;
  toolMs: number;
  stepMs: number;
  savedWorkerMs: number;
  cpuMeasuredMs: number;
  cpuMs: number;
  throttledMs: number;
  peakMemoryMib: number;
}

export interface PeakTally extends PeakGroup {
  environmentId: string;
  workflow: string;
  runsOnWorker: number;
  attempts: number;
  baseMib: number | null;
  /** The peaks are each run's own memory on top of the base, and not the whole worker's. */
  isOwn: boolean;
}

export interface TimeTally extends Omit<UsageSummary, 'workers' | 'activity'> {
  /** Null unless the tallies are by hour. */
  hour: string | null;
  size: Size | null;
  workerMs: number;
  kills: number;
  emptyKills: number;
}

export interface Tallies {
  activity: ActivityTally[];
  peaks: PeakTally[];
  time: TimeTally[];
}

/** A field that is left out selects everything. */
export interface Selection {
  environmentIds?: readonly string[];
  /** Selects the environments that are in one of these organizations or projects. */
  within?: { orgIds: readonly string[]; projectIds: readonly string[] };
  projectId?: string;
  org?: string;
  project?: string;
  environment?: string;
}

type Grouping = 'environment' | 'workflow' | 'hour';

type TallyParameters = Omit<Selection, 'within'> &
  Partial<NonNullable<Selection['within']>> & { from: Date; to: Date; by: Grouping; lagMs: number };

/** PostgreSQL plans the statement with the parameters' values, so a test that is left out costs nothing. */
const IS_SELECTED = `
  (@environmentIds::text[] IS NULL OR environment_id = ANY(@environmentIds))
  AND (@orgIds::text[] IS NULL OR org_id = ANY(@orgIds) OR project_id = ANY(@projectIds::text[]))
  AND (@projectId::text IS NULL OR project_id = @projectId)
  AND (@org::text IS NULL OR org = @org)
  AND (@project::text IS NULL OR project = @project)
  AND (@environment::text IS NULL OR environment = @environment)`;

const IS_IN_SPAN = 'hour >= @from AND hour < @to';

/**
 * Only the rollups of workers' time name an environment's organization and project, so the other tallies are selected
 * through those.
 */
const HAS_TIME = 'environment_id IN (SELECT "environmentId" FROM time_tally)';

const TIME_TALLIES = `
  SELECT CASE WHEN @by::text = 'hour' THEN hour END AS hour,
    environment_id AS "environmentId", project_id AS "projectId", org, project, environment, size::json,
    sum(worker_ms) AS "workerMs", sum(kills) AS kills, sum(empty_kills) AS "emptyKills"
  FROM (
    SELECT ${TIME_COLUMNS} FROM worker_rollups WHERE ${IS_IN_SPAN} AND ${IS_SELECTED}
    UNION ALL
    SELECT ${TIME_COLUMNS} FROM new_time WHERE ${IS_IN_SPAN} AND ${IS_SELECTED}) every
  GROUP BY environment_id, project_id, org, project, environment, every.size, 1`;

const ACTIVITY_TALLIES = `
  SELECT CASE WHEN @by = 'workflow' THEN workflow END AS workflow, CASE WHEN @by = 'hour' THEN hour END AS hour,
    environment_id AS "environmentId", cpu_millis AS "cpuMillis", slots,
    sum(runs) AS runs, sum(attempts) AS attempts,
    sum(killed_attempts) AS "killedAttempts", sum(first_attempts) AS "firstAttempts",
    sum(queue_ms) AS "queueMs", max(max_queue_ms) AS "maxQueueMs", sum(backlog_ms) AS "backlogMs",
    sum(run_ms) AS "runMs", sum(tool_ms) AS "toolMs", sum(step_ms) AS "stepMs", sum(saved_worker_ms) AS "savedWorkerMs",
    sum(cpu_measured_ms) AS "cpuMeasuredMs", sum(cpu_ms) AS "cpuMs", sum(throttled_ms) AS "throttledMs",
    max(peak_memory_mib) AS "peakMemoryMib"
  FROM (
    SELECT ${ACTIVITY_COLUMNS} FROM usage_rollups WHERE ${IS_IN_SPAN} AND ${HAS_TIME}
    UNION ALL
    SELECT ${ACTIVITY_COLUMNS} FROM new_activity WHERE ${IS_IN_SPAN} AND ${HAS_TIME}) every
  GROUP BY environment_id, cpu_millis, slots, 1, 2`;

const PEAK_TALLIES = `
  SELECT environment_id AS "environmentId", workflow, runs_on_worker AS "runsOnWorker", killed, bucket_mib AS "bucketMib",
    is_own AS "isOwn",
    sum(attempts) AS attempts, sum(runs) AS runs, sum(sum_mib) AS "sumMib", max(max_mib) AS "maxMib", min(base_mib) AS "baseMib"
  FROM (
    SELECT ${PEAK_COLUMNS} FROM peak_rollups WHERE ${IS_IN_SPAN} AND ${HAS_TIME}
    UNION ALL
    SELECT ${PEAK_COLUMNS} FROM new_peaks WHERE ${IS_IN_SPAN} AND ${HAS_TIME}) every
  WHERE @by = 'workflow'
  GROUP BY environment_id, workflow, runs_on_worker, killed, bucket_mib, is_own`;

const READ_TALLIES = new Statement<TallyParameters, Tallies>(
  'read-usage-tallies',
  `WITH worker AS MATERIALIZED (SELECT * FROM (${UNCOUNTED_WORKERS}) named WHERE ${IS_SELECTED}),
     ${UNCOUNTED_USAGE},
     time_tally AS (${TIME_TALLIES})
   SELECT (SELECT coalesce(json_agg(tally), '[]') FROM time_tally tally) AS time,
     (SELECT coalesce(json_agg(tally), '[]') FROM (${ACTIVITY_TALLIES}) tally) AS activity,
     (SELECT coalesce(json_agg(tally), '[]') FROM (${PEAK_TALLIES}) tally) AS peaks`,
);

/**
 * Reads the rollups, and the usage that is not yet in them, from one snapshot. Peaks are included only `by` workflow.
 */
export function readTallies(
  tx: Queries,
  { within, ...selection }: Selection,
  { from, to }: Span,
  by: Grouping,
): Promise<Tallies> {
  return READ_TALLIES.one(tx, { ...selection, ...within, from, to, by, lagMs: 0 });
}
