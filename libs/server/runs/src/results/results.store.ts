import type { Attempt, RunFilter, RunStatus, WaitingFor } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { SHOWN_STATUS } from '../run-status';
import { filterParameters, type FilterWithTag, MATCHES_FILTER, TAGGED_RUNS } from './run-filter';

export interface SummaryRow {
  id: string;
  projectId: string;
  environment: string;
  workflow: string;
  status: RunStatus;
  waitingFor: WaitingFor | null;
  wakeAt: Date | null;
  parentId: string | null;
  childCount: number;
  retryOf: string | null;
  retriedBy: string | null;
  experimentOn: string | null;
  schedule: string | null;
  tags: string[];
  concurrencyKey: string | null;
  error: string | null;
  /** The warnings that the run's workers sent. */
  warnings: string[];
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

const A_WORKER_LACKS_MEMORY = `EXISTS (
  SELECT FROM workers w WHERE w.environment_id = r.environment_id AND w.exited_at IS NULL AND w.status = 'ready' AND w.role = 'main'
    AND (w.passing_over_since IS NOT NULL OR w.crowded_since IS NOT NULL AND 'memory' = ANY(w.features)))`;

/** Without `OFFSET 0`, the planner may look for the largest id by reading all runs backwards. */
const LATEST_RETRY = 'SELECT max(id) FROM (SELECT id FROM runs WHERE retry_of = r.id OFFSET 0) retries';

/** The warnings come as JSON, since the driver reads a long text in an array a character at a time. */
export const SUMMARY_COLUMNS = `
  r.id, r.project_id AS "projectId", (SELECT name FROM environments WHERE id = r.environment_id) AS environment, r.workflow,
  ${SHOWN_STATUS} AS status, r.retry_of AS "retryOf", r.experiment_on AS "experimentOn", r.error, r.step_count AS "stepCount",
  to_json(coalesce(r.warnings, '{}')) AS warnings, r.journal_bytes::float8 AS "journalBytes",
  r.schedule, coalesce(r.tags, '{}') AS tags, r.concurrency_key AS "concurrencyKey",
  r.created_at AS "createdAt", r.ended_at AS "endedAt",
  CASE WHEN r.status IN ('failed', 'cancelled') THEN (${LATEST_RETRY}) END AS "retriedBy",
  r.parent_id AS "parentId", r.child_count AS "childCount", CASE WHEN r.status = 'waiting' THEN r.wake_at END AS "wakeAt",
  CASE r.status WHEN 'waiting' THEN r.waiting_for::text WHEN 'held' THEN 'resolution' WHEN 'limited' THEN 'concurrency_limit'
  WHEN 'queued' THEN (
    SELECT CASE WHEN count(*) = 0 THEN
        (SELECT CASE hosting WHEN 'managed' THEN 'environment_start' ELSE 'worker' END FROM environments WHERE id = r.environment_id)
      WHEN count(d.held_back_since) > 0 THEN 'host_memory'
      WHEN r.size IS NULL AND r.max_sharing IS NULL AND bool_or(d.artifact_id = coalesce(r.artifact_id, d.artifact_id))
        THEN CASE WHEN ${A_WORKER_LACKS_MEMORY} THEN 'memory' ELSE 'worker' END
      ELSE 'side_worker' END
    FROM deployments d WHERE d.environment_id = r.environment_id AND d.ended_at IS NULL) END AS "waitingFor"`;

const RFC_3339 = `'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'`;

/** The largest size that the worker was grown to during the attempt `a`. */
const LARGEST_GROWTH = `
  SELECT g.size FROM growths g
  WHERE g.worker_id = a.worker_id AND g.status = 'applied'
    AND (g.ended_at IS NULL OR g.ended_at > a.started_at) AND g.created_at <= coalesce(a.ended_at, 'infinity')
  ORDER BY (g.size->>'memoryMib')::int DESC LIMIT 1`;

const MAX_SHOWN_ATTEMPTS = 10_000;
const ATTEMPT_BYTES = 500;

export interface SizedRunRow extends RunRow {
  /** The size of the run's payloads and attempts. */
  bytes: number;
}

/** A run that has more than `maxBytes` comes without its payloads and attempts. Their size is read without fetching them. */
export const LOAD_RUNS = new Statement<{ ids: readonly string[]; maxBytes: number }, SizedRunRow>(
  'load-runs',
  `
  SELECT ${SUMMARY_COLUMNS}, sized.bytes,
    CASE WHEN sized.bytes <= @maxBytes::float8 THEN r.input END AS input, CASE WHEN sized.bytes <= @maxBytes THEN r.output END AS output,
    (SELECT coalesce(json_agg(json_build_object(
       'number', a.number, 'workerId', a.worker_id, 'artifactId', w.artifact_id,
       'size', coalesce(grown.size, w.size), 'grownFrom', CASE WHEN grown.size IS NOT NULL THEN w.size END,
       'startedAt', to_char(a.started_at, ${RFC_3339}), 'endedAt', to_char(a.ended_at, ${RFC_3339}), 'endReason', a.end_reason,
       'endedInWait', a.ended_in_wait, 'charged', a.charged, 'peakMemoryMib', a.peak_memory_mib, 'runsOnWorker', a.runs_on_worker,
       'ownMemoryMib', a.own_memory_mib, 'cpuMs', a.cpu_ms, 'throttledMs', a.throttled_ms) ORDER BY a.number), '[]')
     FROM attempts a, LATERAL (SELECT artifact_id, size FROM workers WHERE id = a.worker_id LIMIT 1) w,
       LATERAL (SELECT (${LARGEST_GROWTH}) AS size OFFSET 0) grown
     WHERE a.run_id = r.id AND a.number > r.attempt - ${MAX_SHOWN_ATTEMPTS} AND sized.bytes <= @maxBytes) AS attempts
  FROM runs r, LATERAL (
    SELECT coalesce(octet_length(r.input), 0)::float8 + coalesce(octet_length(r.output), 0)
      + least(r.attempt, ${MAX_SHOWN_ATTEMPTS}) * ${ATTEMPT_BYTES} AS bytes) sized
  WHERE r.id = ANY(@ids::text[])`,
);

const LOAD_RUN_SUMMARIES = new Statement<{ ids: readonly string[] }, SummaryRow>(
  'load-run-summaries',
  `SELECT ${SUMMARY_COLUMNS} FROM runs r WHERE r.id = ANY(@ids::text[]) ORDER BY r.id`,
);

export function loadSummaries(db: Queries, ids: readonly string[]): Promise<SummaryRow[]> {
  return LOAD_RUN_SUMMARIES.rows(db, { ids });
}

/** Errors and warnings can make a summary of 100 KB. A page ends with the run that takes those past this. */
const MAX_PAGE_BYTES = 16 * 1024 * 1024;

type ListedRow = SummaryRow & { fillsPage: boolean };

/** Only one of the two halves is run. */
const LIST_RUN_SUMMARIES = new Statement<FilterWithTag & { cursor: string | null; limit: number }, ListedRow>(
  'list-run-summaries',
  `
  WITH listed AS (
    (SELECT r.* FROM runs r WHERE @tag::text IS NULL AND (@cursor::text IS NULL OR r.id < @cursor) AND ${MATCHES_FILTER}
     ORDER BY r.id DESC LIMIT @limit::int)
    UNION ALL
    (SELECT r.* FROM ${TAGGED_RUNS} WHERE (@cursor IS NULL OR t.run_id < @cursor) AND ${MATCHES_FILTER}
     ORDER BY t.run_id DESC LIMIT @limit)
  ), sized AS (
    SELECT *, sum(bytes) OVER (ORDER BY id DESC) AS bytes_so_far
    FROM listed, LATERAL (SELECT coalesce(octet_length(error), 0) + coalesce(octet_length(warnings::text), 0) AS bytes) size)
  SELECT ${SUMMARY_COLUMNS}, bytes_so_far >= ${MAX_PAGE_BYTES} AS "fillsPage"
  FROM sized r WHERE bytes_so_far - bytes < ${MAX_PAGE_BYTES} ORDER BY r.id DESC`,
);

/** Reads one more than the filter's limit, which tells whether there is another page. */
export function listSummaries(
  db: Queries,
  projectId: string,
  environmentId: string | undefined,
  filter: RunFilter,
): Promise<ListedRow[]> {
  return LIST_RUN_SUMMARIES.rows(db, {
    ...filterParameters(projectId, environmentId ?? null, filter),
    cursor: filter.cursor ?? null,
    limit: filter.limit + 1,
  });
}
