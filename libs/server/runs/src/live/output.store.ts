import { Statement } from '@berthage/platform';
import type { Writer } from '../lifecycle/record.store';
import type { AppendPlan, StoredOutput } from './plan-append';

export interface Append extends Writer, AppendPlan {
  sequence: number;
}

/** The outcome of one append, with the output as it was before the statement. */
export interface Appended extends StoredOutput {
  at: number;
  wasStored: boolean;
  /** The write is a repeat, or its attempt is over. */
  isUnwanted: boolean;
}

/**
 * The fence, which requires that the attempt is open and is this worker's. It compares rows so that PostgreSQL finds
 * the attempt by its run, and not by searching its worker's attempts.
 */
const OPEN_ATTEMPT = `
  SELECT FROM attempts a WHERE a.run_id = w."runId" AND a.number = w.attempt
    AND (a.worker_id, a.ended_at IS NULL) IS NOT DISTINCT FROM (w."workerId", true)`;

/**
 * Adds to the live output of each run whose plan still holds. It locks the attempt and not the run, so it holds up no step's
 * commit, and yet the next attempt's journal is sure to know of all that this one emitted. It waits for no lock.
 */
export const APPEND_OUTPUT = new Statement<{ appends: string }, Appended>(
  'append-output',
  `
  WITH given AS (
    SELECT w.*, coalesce(last.end_offset, 0) AS stored_bytes, coalesce(last.is_truncated, false) AS is_truncated,
      coalesce((last.attempt, last.sequence) >= (w.attempt, w.sequence), false) AS is_repeat
    FROM json_to_recordset(@appends::json) AS w(at int, "runId" text, attempt int, "workerId" text, sequence int, pieces json,
      "stepIndexes" int[], "maxStoredBytes" int, "wasTruncated" boolean, "isTruncated" boolean)
    LEFT JOIN LATERAL (
      SELECT end_offset, attempt, sequence, is_truncated FROM output_pieces
      WHERE run_id = w."runId" ORDER BY end_offset DESC LIMIT 1) last ON true
  ), accepted AS (
    SELECT w.*, (SELECT coalesce(max(position), 0) FROM steps WHERE run_id = w."runId") AS position
    FROM given w, LATERAL (${OPEN_ATTEMPT} FOR SHARE SKIP LOCKED) attempt
    WHERE NOT is_repeat AND is_truncated = "wasTruncated" AND stored_bytes <= "maxStoredBytes"
  ), stored AS (
    INSERT INTO output_pieces (run_id, end_offset, position, attempt, sequence, is_truncated, step_indexes, text)
    SELECT "runId", stored_bytes + piece."end", position, attempt, sequence, "isTruncated", "stepIndexes", piece.text
    FROM accepted, json_to_recordset(pieces) AS piece("end" int, text text)
  )
  SELECT at, stored_bytes AS "storedBytes", is_truncated AS "isTruncated", at IN (SELECT at FROM accepted) AS "wasStored",
    at NOT IN (SELECT at FROM accepted) AND (is_repeat OR NOT EXISTS (${OPEN_ATTEMPT} OFFSET 0)) AS "isUnwanted"
  FROM given w`,
);
