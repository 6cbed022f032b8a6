import type { StepFilter, StepStatus } from '@berthage/contracts';
import { type Queries, type Rows, Statement } from '@berthage/platform';

const PREVIEW_LENGTH = 200;

/** What a step's summary is made from. */
export type StepFacts = Pick<
  Rows.Step,
  | ('index' | 'kind' | 'name' | 'policy' | 'key' | 'status' | 'attempt' | 'interruptions')
  | ('dueAt' | 'childId' | 'settledBy' | 'startedAt' | 'endedAt')
>;

export interface ListedStep extends StepFacts {
  inputPreview: string | null;
  resultPreview: string | null;
}

export function findStep(db: Queries, runId: string, index: number): Promise<Rows.Step | null> {
  return db.step.findUnique({ where: { runId_index: { runId, index } } });
}

/** Unlike `left`, `substr` unpacks only the start of a large value. */
const INPUT_PREVIEW = `substr(input, 1, ${PREVIEW_LENGTH})`;
const RESULT_PREVIEW = `CASE WHEN status IN ('completed', 'failed') THEN substr(result, 1, ${PREVIEW_LENGTH}) END`;

/** SQL for the status that `toStepSummary` gives. */
const SHOWN_STEP_STATUS = `
  CASE WHEN @runHasEnded::boolean AND status IN ('running', 'waiting', 'decided') THEN 'abandoned'
    WHEN status = 'decided' THEN 'waiting' ELSE status::text END`;

interface Listing {
  runId: string;
  runHasEnded: boolean;
  fromIndex: number;
  take: number;
}

const LIST_STEPS = new Statement<Listing & { status?: StepStatus; text?: string; previews?: boolean }, ListedStep>(
  'list-steps',
  `SELECT index, kind, name, policy, key, status, attempt, interruptions, due_at AS "dueAt", child_id AS "childId",
     settled_by AS "settledBy", started_at AS "startedAt", ended_at AS "endedAt",
     CASE WHEN @previews::boolean THEN ${INPUT_PREVIEW} END AS "inputPreview",
     CASE WHEN @previews THEN ${RESULT_PREVIEW} END AS "resultPreview"
   FROM steps
   WHERE run_id = @runId AND index >= @fromIndex::int
     AND (@status::text IS NULL OR ${SHOWN_STEP_STATUS} = @status)
     AND (@text::text IS NULL OR strpos(lower(concat_ws(' ', name, ${INPUT_PREVIEW}, ${RESULT_PREVIEW})), lower(@text)) > 0)
   ORDER BY index LIMIT @take::int`,
);

export function listSteps(db: Queries, listing: Listing, filter: StepFilter): Promise<ListedStep[]> {
  return LIST_STEPS.rows(db, { ...filter, ...listing });
}
