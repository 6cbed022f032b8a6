// Each statement serves many followers at once. It takes their cursors as JSON, calls each `f`, and answers by `at`, the place in that list.
import { Statement } from '@berthage/platform';
import { SUMMARY_COLUMNS, type SummaryRow } from '../results/results.store';
import type { StepFacts } from '../results/steps.store';

export const STEPS_PER_PAGE = 200;
/** A cursor at this position is past every step, open or not. */
export const MAX_POSITION = 2_147_483_647;
const OUTPUT_BYTES_PER_PAGE = 64 * 1024;

export interface OutputPiece {
  end: number;
  /** The piece was committed after the result at this position of the journal, and before the next. */
  position: number;
  stepIndexes: number[];
  text: string;
}

export interface OutputPage {
  pieces: OutputPiece[];
  /** The position of the first piece after this page, if there is one. */
  nextPosition: number | null;
}

export type StepInJson = Omit<StepFacts, 'dueAt' | 'startedAt' | 'endedAt'> & {
  position: number | null;
  calledAfter: number;
  dueAt: string | null;
  startedAt: string;
  endedAt: string | null;
};

const OUTPUT_PAGE = `
  (SELECT coalesce(json_agg(json_build_object('end', end_offset, 'position', position, 'stepIndexes', step_indexes, 'text', text)
     ORDER BY end_offset), '[]')
   FROM output_pieces WHERE run_id = f."runId" AND end_offset > f."offset" AND end_offset <= f."offset" + ${OUTPUT_BYTES_PER_PAGE}) AS pieces,
  (SELECT position FROM output_pieces WHERE run_id = f."runId" AND end_offset > f."offset" + ${OUTPUT_BYTES_PER_PAGE}
   ORDER BY end_offset LIMIT 1) AS "nextPosition"`;

const STEP_COLUMNS = `
  index, position, called_after AS "calledAfter", kind, name, policy, key, status, attempt, interruptions, due_at AS "dueAt",
  child_id AS "childId", settled_by AS "settledBy", started_at AS "startedAt", ended_at AS "endedAt"`;

const RUN = `SELECT ${SUMMARY_COLUMNS}, r.xmin::text AS "rowVersion" FROM runs r WHERE r.id = f."runId"`;

/** A row's `xmin` changes whenever the row or its journal does. What a queued run waits for can change without that. */
const VERSION = `concat(run."rowVersion", ' ', run."waitingFor")`;

export const READ_OUTPUT = new Statement<{ cursors: string }, OutputPage & { at: number }>(
  'read-output',
  `SELECT f.at, ${OUTPUT_PAGE} FROM json_to_recordset(@cursors::json) AS f(at int, "runId" text, "offset" int)`,
);

export interface ProgressRow extends SummaryRow, OutputPage {
  at: number;
  rowVersion: string;
  version: string;
  settled: StepInJson[];
  open: StepInJson[];
}

/**
 * The run, the next results in its journal, its first open steps and the next of its output, all as of one moment.
 * `OFFSET 0` makes PostgreSQL find the open steps by their position, and not by walking through all the steps in order.
 */
export const READ_PROGRESS = new Statement<{ cursors: string }, ProgressRow>(
  'read-progress',
  `
  SELECT f.at, run.*, ${VERSION} AS version, ${OUTPUT_PAGE},
    (SELECT coalesce(json_agg(step ORDER BY position), '[]') FROM (
       SELECT ${STEP_COLUMNS} FROM steps WHERE run_id = f."runId" AND position > f.position
       ORDER BY position LIMIT ${STEPS_PER_PAGE}) step) AS settled,
    (SELECT coalesce(json_agg(step ORDER BY index), '[]') FROM (
       SELECT * FROM (SELECT ${STEP_COLUMNS} FROM steps WHERE run_id = f."runId" AND position IS NULL OFFSET 0) open
       WHERE f.position < ${MAX_POSITION} ORDER BY index LIMIT ${STEPS_PER_PAGE}) step) AS open
  FROM json_to_recordset(@cursors::json) AS f(at int, "runId" text, "offset" int, position int), LATERAL (${RUN} LIMIT 1) run`,
);

export const READ_MORE_OPEN_STEPS = new Statement<{ cursors: string }, { at: number; open: StepInJson[] }>(
  'read-more-open-steps',
  `
  SELECT f.at, (SELECT coalesce(json_agg(step ORDER BY index), '[]') FROM (
      SELECT ${STEP_COLUMNS} FROM steps WHERE run_id = f."runId" AND index > f."afterIndex" AND coalesce(position, 0) = 0
      ORDER BY index LIMIT ${STEPS_PER_PAGE}) step) AS open
  FROM json_to_recordset(@cursors::json) AS f(at int, "runId" text, "afterIndex" int)`,
);

/** The cursors that are behind their run, or whose run has gone. */
export const FIND_CURSORS_BEHIND = new Statement<{ cursors: string }, { at: number }>(
  'find-cursors-behind',
  `
  SELECT f.at FROM json_to_recordset(@cursors::json) AS f(at int, "runId" text, "offset" int, version text)
  WHERE f.version IS DISTINCT FROM (SELECT ${VERSION} FROM (${RUN}) run)
    OR EXISTS (SELECT FROM output_pieces WHERE run_id = f."runId" AND end_offset > f."offset" OFFSET 0)`,
);
