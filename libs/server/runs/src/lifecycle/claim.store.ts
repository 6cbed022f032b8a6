import type { ClaimedAttempt } from '@berthage/contracts';
import { type Rows, Statement } from '@berthage/platform';
import { ASSUMED_BASE_MIB, JUST_KILLED_MS } from '../admission/weigh-workflow';

export const MAX_INPUT_BYTES_PER_CLAIM = 4 * 1024 * 1024;

/** A customer-hosted run that was in this many deaths with no step finished between them is next tried alone. */
export const ALONE_AFTER_DEATHS = 2;

export interface ClaimParameters {
  workerId: string;
  environmentId: string;
  /** How many attempts have reached the worker so far. */
  received: number;
  slots: number;
  /** The lane of runs that have begun on the worker's code. */
  begunLane: string;
}

/** The claim of an ordinary worker, which a submission makes for it. */
export type ClaimForNewRuns = ClaimParameters & { freshLane: string | null };

export interface ClaimRow {
  status: Rows.Worker['status'];
  /** How many attempts the worker had been given before these. */
  given: number;
  attempts: ClaimedAttempt[];
  /** How many runs it had room for, and how many of those were there. Large inputs can keep it from taking all. */
  room: number;
  found: number;
}

export interface ClaimOutcome extends ClaimRow {
  /** It left runs in the queue though it had a free slot, so `found` does not say that the queue is empty. */
  leftRuns?: boolean;
}

const ATTEMPT_JSON = `json_build_object(
  'token', r.id || '.' || r.attempt, 'runId', r.id, 'number', r.attempt, 'workflow', r.workflow, 'input', r.input,
  'keyScope', coalesce(r.key_scope, r.id), 'hasJournal', r.step_count > 0 OR r.carried_calls IS NOT NULL,
  'maxOpenSteps', r.max_open_steps, 'recordStarts', r.incident_id IS NOT NULL)`;

/**
 * How many runs the worker may take. The share lock makes a drain or an exit wait for this claim, so that whatever comes
 * after it sees these runs. A worker that is short of memory, or that is for one run alone, takes runs only once.
 */
export const WORKER_AND_ROOM = `
  worker AS (
    SELECT w.status, w.environment_id, w.artifact_id, w.crowded_since IS NOT NULL AS crowded, 'waits' = ANY(w.features) AS knows_waits, w.passing_over_since,
      CASE WHEN 'memory' = ANY(w.features) THEN (w.size->>'memoryMib')::int END AS size_mib,
      coalesce(w.base_mib, ${ASSUMED_BASE_MIB}) AS base_mib,
      CASE w.hosting WHEN 'serverless' THEN 1 ELSE (w.placement->>'maxSharing')::int END AS max_sharing,
      (SELECT concurrency FROM environments WHERE id = @environmentId) AS concurrency,
      coalesce((SELECT ordinal FROM attempts WHERE worker_id = @workerId ORDER BY ordinal DESC LIMIT 1), 0) AS given
    FROM workers w WHERE w.id = @workerId FOR SHARE
  ), held AS (
    SELECT workflow, memory_mib FROM runs WHERE worker_id = @workerId
  ), room AS (
    SELECT CASE WHEN status = 'ready' AND given = @received AND (given = 0 OR NOT (crowded OR coalesce(max_sharing = 1, false)))
      THEN greatest(0, least(@slots::int, least(concurrency, max_sharing) - (SELECT count(*) FROM held)))
      ELSE 0 END AS slots
    FROM worker)`;

/** A journal with waits goes only to an SDK that has them. */
const WORKER_CAN_REPLAY = '(NOT has_waits OR (SELECT knows_waits FROM worker))';

const QUEUED_RUNS = `
  SELECT id, workflow, memory_mib, waiting_since, pressure_kills, coalesce(octet_length(input), 0) AS bytes FROM runs
  WHERE environment_id = @environmentId AND status = 'queued' AND ${WORKER_CAN_REPLAY}`;

/** Makes the move `claim` for as many of the `candidates` as fit in one answer, and begins their attempts. */
const CLAIM_CANDIDATES = `
  chosen AS (
    SELECT id FROM (SELECT id, sum(bytes) OVER (ORDER BY rank, waiting_since, id) - bytes AS bytes_before FROM candidates) sized
    WHERE bytes_before < ${MAX_INPUT_BYTES_PER_CLAIM}
  ), claimed AS (
    UPDATE runs r SET status = 'running', attempt = r.attempt + 1, worker_id = @workerId, artifact_id = (SELECT artifact_id FROM worker)
    WHERE r.id = ANY(ARRAY(SELECT id FROM chosen))
    RETURNING r.id, r.attempt, r.waiting_since, ${ATTEMPT_JSON} AS json
  ), opened AS (
    INSERT INTO attempts (run_id, number, worker_id, ordinal, queued_at)
    SELECT id, attempt, @workerId, @received + row_number() OVER (), waiting_since FROM claimed
  )
  SELECT status, given::float8, (SELECT coalesce(json_agg(json ORDER BY id), '[]') FROM claimed) AS attempts,
    slots::int AS room, (SELECT count(*)::int FROM candidates) AS found`;

/**
 * The workflows of which a worker cannot take any number. Those that would fill no more than half of its room at full
 * concurrency are light, which leaves the other half for what the worker has loaded since it started.
 */
const HEAVY_WORKFLOWS = `
  SELECT workflow FROM workflow_needs WHERE environment_id = worker.environment_id
    AND (bound_mib > (worker.size_mib - worker.base_mib) / 2 / worker.concurrency OR killed_at > now() - ${JUST_KILLED_MS} * interval '1 ms')
  UNION ALL
  SELECT workflow FROM workflow_options
  WHERE environment_id = worker.environment_id AND artifact_id = worker.artifact_id AND memory_mib IS NOT NULL`;

/**
 * Runs that have begun go first, and then those of `freshLane`, which have not. Within a lane the oldest goes first.
 * If memory may decide what the worker takes, it takes nothing and says `mustWeigh`, and `Admission` makes the claim.
 */
export const CLAIM = new Statement<ClaimParameters & { freshLane: string | null }, ClaimRow & { mustWeigh: boolean }>(
  'claim',
  `
  WITH ${WORKER_AND_ROOM}, begun AS (
    ${QUEUED_RUNS} AND run_lane(artifact_id, size, max_sharing) = @begunLane
    ORDER BY waiting_since, id LIMIT (SELECT slots FROM room) FOR NO KEY UPDATE SKIP LOCKED
  ), fresh AS (
    ${QUEUED_RUNS} AND run_lane(artifact_id, size, max_sharing) = @freshLane
    ORDER BY waiting_since, id LIMIT (SELECT slots FROM room) - (SELECT count(*) FROM begun) FOR NO KEY UPDATE SKIP LOCKED
  ), head AS (
    SELECT *, 0 AS rank FROM begun UNION ALL SELECT *, 1 FROM fresh
  ), memory AS (
    SELECT size_mib IS NOT NULL AND (passing_over_since IS NOT NULL OR EXISTS (SELECT FROM head) AND EXISTS (
      SELECT FROM (SELECT workflow, memory_mib FROM head UNION ALL SELECT * FROM held) r
      WHERE r.memory_mib IS NOT NULL OR r.workflow = ANY(ARRAY(${HEAVY_WORKFLOWS})))) AS must_weigh
    FROM worker
  ), candidates AS (
    SELECT * FROM head WHERE NOT (SELECT must_weigh FROM memory)
  ), ${CLAIM_CANDIDATES}, must_weigh AS "mustWeigh"
  FROM worker, room, memory`,
);

/** Takes those of the runs that `planClaim` chose that are still queued for this worker. */
export const CLAIM_CHOSEN = new Statement<ClaimParameters & { freshLane: string | null; runIds: string[] }, ClaimRow>(
  'claim-chosen',
  `
  WITH ${WORKER_AND_ROOM}, candidates AS (
    SELECT run.*, wanted.rank FROM unnest(@runIds::text[]) WITH ORDINALITY AS wanted(id, rank), LATERAL (
      SELECT id, status, waiting_since, run_lane(artifact_id, size, max_sharing) AS lane, coalesce(octet_length(input), 0) AS bytes
      FROM runs WHERE id = wanted.id AND ${WORKER_CAN_REPLAY} LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) run
    WHERE wanted.rank <= (SELECT slots FROM room) AND run.status = 'queued' AND run.lane IN (@begunLane, @freshLane)
  ), ${CLAIM_CANDIDATES}
  FROM worker, room`,
);

/**
 * Berthage cannot start a side worker on the customer's machine, so a suspect goes to a worker that is idle, which then
 * takes nothing else until the suspect has finished a step. If none is idle for a minute, any worker takes it.
 */
export const CLAIM_CUSTOMER_HOSTED = new Statement<ClaimParameters, ClaimRow>(
  'claim-customer-hosted',
  `
  WITH ${WORKER_AND_ROOM}, load AS (
    SELECT count(*) = 0 AS is_idle, coalesce(bool_or(pressure_kills >= ${ALONE_AFTER_DEATHS}), false) AS has_suspect
    FROM runs WHERE worker_id = @workerId
  ), oldest AS (
    ${QUEUED_RUNS} AND run_lane(artifact_id, size, max_sharing) = @begunLane
      AND (pressure_kills < ${ALONE_AFTER_DEATHS} OR (SELECT is_idle FROM load) OR waiting_since < now() - interval '1 minute')
    ORDER BY waiting_since, id LIMIT (SELECT CASE WHEN has_suspect THEN 0 ELSE slots END FROM room, load)
    FOR NO KEY UPDATE SKIP LOCKED
  ), suspect AS (
    SELECT id FROM oldest WHERE pressure_kills >= ${ALONE_AFTER_DEATHS} ORDER BY waiting_since, id LIMIT 1
  ), candidates AS (
    SELECT *, 0 AS rank FROM oldest WHERE id = coalesce((SELECT id FROM suspect), id)
  ), ${CLAIM_CANDIDATES}
  FROM worker, room`,
);

/**
 * One row for each new run that the `@claims` of the environment `wanted.environment_id` can take at once, up to `wanted.runs`.
 * It covers only the plain case, and leaves to the statements above a worker that is locked, that has older runs to take first,
 * or for which memory or a suspect may decide. Like them, it makes a drain or an exit wait.
 */
export const FREE_SLOTS = `
  SELECT c."workerId" AS worker_id, c.received, worker.artifact_id
  FROM json_to_recordset(@claims::json) AS c("workerId" text, "environmentId" text, received bigint, slots int, "begunLane" text, "freshLane" text),
  LATERAL (
    SELECT environment_id, artifact_id, CASE WHEN 'memory' = ANY(features) THEN (size->>'memoryMib')::int END AS size_mib,
      coalesce(base_mib, ${ASSUMED_BASE_MIB}) AS base_mib, wanted.concurrency
    FROM workers WHERE id = c."workerId" AND (status = 'ready' AND placement IS NULL AND crowded_since IS NULL AND passing_over_since IS NULL) IS TRUE
    FOR SHARE SKIP LOCKED) worker,
  LATERAL (
    SELECT count(*) AS runs, array_agg(workflow) AS workflows,
      bool_or(memory_mib IS NOT NULL OR pressure_kills >= ${ALONE_AFTER_DEATHS}) AS has_special
    FROM runs WHERE worker_id = c."workerId") held,
  generate_series(1, CASE WHEN held.has_special IS NOT TRUE
    AND c.received = coalesce((SELECT ordinal FROM attempts WHERE worker_id = c."workerId" ORDER BY ordinal DESC LIMIT 1), 0)
    AND NOT EXISTS (
      SELECT FROM unnest(ARRAY[c."begunLane", c."freshLane"]) AS lane, LATERAL (
        SELECT FROM runs WHERE environment_id = wanted.environment_id AND status = 'queued'
          AND run_lane(artifact_id, size, max_sharing) = lane ORDER BY waiting_since, id LIMIT 1) oldest)
    AND (worker.size_mib IS NULL OR NOT (wanted.workflows || held.workflows) && ARRAY(${HEAVY_WORKFLOWS}))
    THEN least(c.slots, wanted.concurrency - held.runs) END)
  WHERE c."environmentId" = wanted.environment_id LIMIT wanted.runs`;

/**
 * The attempts of an answer that never reached the worker, as far as they are still its own. A worker can ask for all that
 * it was ever given, so these too end with the one that fills an answer, which says `isFull`.
 */
export const UNRECEIVED_ATTEMPTS = new Statement<
  { workerId: string; received: number; given: number },
  { attempt: ClaimedAttempt; ordinal: number; isFull: boolean }
>(
  'unreceived-attempts',
  `
  WITH sized AS (
    SELECT r.id, a.ordinal, coalesce(octet_length(r.input), 0) AS bytes,
      sum(coalesce(octet_length(r.input), 0)) OVER (ORDER BY a.ordinal) AS bytes_so_far
    FROM runs r, LATERAL (SELECT ordinal FROM attempts WHERE run_id = r.id AND number = r.attempt LIMIT 1) a
    WHERE r.worker_id = @workerId AND a.ordinal > @received AND a.ordinal <= @given)
  SELECT (SELECT ${ATTEMPT_JSON} FROM runs r WHERE r.id = sized.id) AS attempt, ordinal::float8,
    bytes_so_far >= ${MAX_INPUT_BYTES_PER_CLAIM} AS "isFull"
  FROM sized WHERE bytes_so_far - bytes < ${MAX_INPUT_BYTES_PER_CLAIM} ORDER BY sized.ordinal`,
);
