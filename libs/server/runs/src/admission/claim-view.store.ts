import { Statement } from '@berthage/platform';
import { type ClaimParameters, type ClaimRow, WORKER_AND_ROOM } from '../lifecycle/claim.store';

/** How far past its free slots a worker looks for runs that fit, so that a long backlog costs a claim no more. */
const LOOK_AHEAD_RUNS = 100;

export interface ViewedRun {
  id: string;
  workflow: string;
  /** The memory that the run itself states, if it does. */
  memoryMib: number | null;
  isSentBack: boolean;
}

/** What `planClaim` rests on. Times are milliseconds since the epoch. */
export interface ClaimView extends Pick<ClaimRow, 'status' | 'given' | 'room'> {
  now: number;
  /**
   * The size that the worker started with, so that a grown one is not kept full and can shrink. Null unless the worker
   * takes runs by memory.
   */
  sizeMib: number | null;
  baseMib: number;
  canGrow: boolean;
  isMain: boolean;
  passingOverSince: number | null;
  isFirstToPassOver: boolean;
  /** The worker's latest `MemoryReport`, as JSON text. */
  report: string | null;
  open: ViewedRun[];
  queued: (ViewedRun & { waitingSince: number; isNew: boolean })[];
  /** The workflows of the runs above. `history` is a `NeedHistory`, as JSON text. */
  workflows: { name: string; statedMib: number | null; history: string | null }[];
}

const RUN_COLUMNS = `id, workflow, memory_mib AS "memoryMib", sent_back AND suspect AS "isSentBack"`;

const HEAD_OF_QUEUE = `
  SELECT run.* FROM unnest(ARRAY[@begunLane, @freshLane]::text[]) WITH ORDINALITY AS lane(key, rank), LATERAL (
    SELECT ${RUN_COLUMNS}, date_part('epoch', waiting_since) * 1000 AS "waitingSince", attempt = 0 AS "isNew", lane.rank
    FROM runs WHERE environment_id = @environmentId AND status = 'queued' AND run_lane(artifact_id, size, max_sharing) = lane.key
    ORDER BY waiting_since, id LIMIT (SELECT CASE WHEN slots > 0 THEN slots + ${LOOK_AHEAD_RUNS} ELSE 0 END FROM room)) run`;

const WORKFLOWS = `
  SELECT workflow AS name,
    (SELECT memory_mib FROM workflow_options o
     WHERE o.environment_id = @environmentId AND o.artifact_id = w.artifact_id AND o.workflow = seen.workflow) AS "statedMib",
    (SELECT history FROM workflow_needs n WHERE n.environment_id = @environmentId AND n.workflow = seen.workflow) AS history
  FROM (SELECT workflow FROM open UNION SELECT workflow FROM queued) seen`;

/**
 * Reads a `ClaimView`, and locks no run. The statement that takes the chosen ones checks that they are still queued.
 */
export const VIEW_CLAIM = new Statement<ClaimParameters & { freshLane: string | null }, ClaimView>(
  'view-claim',
  `
  WITH ${WORKER_AND_ROOM}, open AS (SELECT ${RUN_COLUMNS} FROM runs WHERE worker_id = @workerId), queued AS (${HEAD_OF_QUEUE})
  SELECT worker.status, given::float8, slots::int AS room, date_part('epoch', now()) * 1000 AS now,
    worker.size_mib AS "sizeMib", worker.base_mib AS "baseMib", w.placement IS NULL AS "isMain",
    coalesce('grow' = ANY(w.features), false) AND EXISTS (
      SELECT FROM environment_size_settings e JOIN sizes ceiling ON ceiling.name = e.escalation_size
      WHERE e.environment_id = @environmentId AND ceiling.memory_mib > worker.size_mib) AS "canGrow",
    date_part('epoch', w.passing_over_since) * 1000 AS "passingOverSince",
    NOT EXISTS (
      SELECT FROM workers other
      WHERE other.environment_id = @environmentId AND other.exited_at IS NULL AND other.status = 'ready'
        AND (other.artifact_id, other.placement) IS NOT DISTINCT FROM (w.artifact_id, w.placement)
        AND (other.passing_over_since, other.id) < (w.passing_over_since, w.id)) AS "isFirstToPassOver",
    (SELECT report FROM memory_reports WHERE worker_id = @workerId) AS report,
    (SELECT coalesce(json_agg(open), '[]') FROM open) AS open,
    (SELECT coalesce(json_agg(queued ORDER BY rank, "waitingSince", id), '[]') FROM queued) AS queued,
    (SELECT coalesce(json_agg(workflow), '[]') FROM (${WORKFLOWS}) workflow) AS workflows
  FROM worker, room, workers w WHERE w.id = @workerId`,
);
