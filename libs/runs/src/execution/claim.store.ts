import type { Statement } from '@berthage/platform';

const MAX_INPUT_BYTES_PER_CLAIM = 4 * 1024 * 1024;

const ATTEMPT_JSON = `json_build_object(
  'token', r.id || '.' || r.attempt, 'runId', r.id, 'number', r.attempt, 'workflow', r.workflow, 'input', r.input,
  'keyScope', coalesce(r.key_scope, r.id), 'hasJournal', r.step_count > 0 OR r.carried_calls IS NOT NULL,
  'recordStarts', r.incident_id IS NOT NULL)`;

const oldestIn = (lane: string, limit: string): string => `
  SELECT id, waiting_since, coalesce(octet_length(input), 0) AS bytes FROM runs
  WHERE environment_id = $4 AND status = 'queued' AND run_lane(artifact_id, size, max_sharing) = ${lane}
  ORDER BY waiting_since, id LIMIT ${limit} FOR NO KEY UPDATE SKIP LOCKED`;

// The share lock makes a drain or an exit wait for this claim, so that whatever comes after it sees these runs.
// A worker that is short of memory, or that is for one run alone, takes runs only while it is fresh.
export const CLAIM: Statement = {
  name: 'claim',
  text: `
    WITH worker AS (
      SELECT w.status, w.artifact_id, w.crowded_since IS NOT NULL AS crowded, (w.placement->>'maxSharing')::int AS max_sharing,
        (SELECT concurrency FROM environments WHERE id = $4) AS concurrency,
        coalesce((SELECT ordinal FROM attempts WHERE worker_id = $1 ORDER BY ordinal DESC LIMIT 1), 0) AS given
      FROM workers w WHERE w.id = $1 FOR SHARE
    ), room AS (
      SELECT CASE WHEN status = 'ready' AND given = $2 AND (given = 0 OR NOT (crowded OR coalesce(max_sharing = 1, false)))
        THEN greatest(0, least($3::int, least(concurrency, max_sharing) - (SELECT count(*) FROM runs WHERE worker_id = $1)))
        ELSE 0 END AS slots
      FROM worker
    ), begun AS (${oldestIn('$5', '(SELECT slots FROM room)')}
    ), fresh AS (${oldestIn('$6', '(SELECT slots FROM room) - (SELECT count(*) FROM begun)')}
    ), chosen AS (
      SELECT id FROM (
        SELECT id, sum(bytes) OVER (ORDER BY rank, waiting_since, id) - bytes AS bytes_before
        FROM (SELECT *, 0 AS rank FROM begun UNION ALL SELECT *, 1 FROM fresh) both_lanes) sized
      WHERE bytes_before < ${MAX_INPUT_BYTES_PER_CLAIM}
    ), claimed AS (
      UPDATE runs r SET status = 'running', attempt = r.attempt + 1, worker_id = $1, artifact_id = (SELECT artifact_id FROM worker)
      WHERE r.id = ANY(ARRAY(SELECT id FROM chosen))
      RETURNING r.id, r.attempt, ${ATTEMPT_JSON} AS json
    ), opened AS (
      INSERT INTO attempts (run_id, number, worker_id, ordinal) SELECT id, attempt, $1, $2 + row_number() OVER () FROM claimed
    )
    SELECT status::text, given::float8, (SELECT coalesce(json_agg(json ORDER BY id), '[]') FROM claimed) AS attempts FROM worker`,
};

export const CLAIM_AGAIN: Statement = {
  name: 'claim-again',
  text: `
    SELECT ${ATTEMPT_JSON} AS json FROM attempts a JOIN runs r ON r.id = a.run_id
    WHERE a.worker_id = $1 AND a.ordinal > $2 AND a.ordinal <= $3 AND r.attempt = a.number AND r.worker_id = $1`,
};
