import type { JournalPage } from '@berthage/contracts';
import { type Queries, type Rows, Statement } from '@berthage/platform';
import { unknownOutcomeError } from '../run-error';
import type { RecordedStep } from './plan-retry';

/** The retry that went on from this run's steps, if there is one. */
export function findRetryFromSteps(db: Queries, runId: string): Promise<{ id: string } | null> {
  return db.run.findFirst({ where: { retryOf: runId, keyScope: { not: null } }, select: { id: true } });
}

export function findRunError(db: Queries, id: string): Promise<Pick<Rows.Run, 'error'>> {
  return db.run.findUniqueOrThrow({ where: { id }, select: { error: true } });
}

export function recordedSteps(db: Queries, runId: string): Promise<RecordedStep[]> {
  return db.step.findMany({
    where: { runId },
    select: {
      index: true,
      position: true,
      calledAfter: true,
      kind: true,
      name: true,
      key: true,
      policy: true,
      status: true,
    },
  });
}

const COPY_STEPS = new Statement<{ fromRunId: string; toRunId: string; copies: string }>(
  'copy-steps',
  `
  WITH copied AS (
    INSERT INTO steps (run_id, index, position, called_after, kind, name, policy, has_check, key, input_hash, input, status, result,
      settled_by, attempt, cut_off_error, started_at, ended_at, due_at, child_id)
    SELECT @toRunId, index, position, called_after, kind, name, policy, has_check, key, input_hash, input, status, result,
      settled_by, 0, copy.error, started_at, ended_at, due_at, child_id
    FROM json_to_recordset(@copies::json) AS copy(index int, error text) JOIN steps USING (index)
    WHERE run_id = @fromRunId
    RETURNING index, kind, coalesce(octet_length(input), 0) + coalesce(octet_length(result), 0) AS bytes)
  UPDATE runs SET (step_count, journal_bytes, has_waits) = (
    SELECT coalesce(max(index) + 1, 0), coalesce(sum(bytes), 0), count(*) FILTER (WHERE kind NOT IN ('step', 'tool')) > 0 FROM copied)
  WHERE id = @toRunId`,
);

export async function copySteps(
  tx: Queries,
  from: Rows.Run,
  toRunId: string,
  steps: readonly RecordedStep[],
): Promise<void> {
  const copies = steps.map((step) => {
    const isInDoubt = step.status !== 'completed' && step.status !== 'failed';
    return {
      index: step.index,
      error: isInDoubt ? JSON.stringify(unknownOutcomeError(toRunId, step, from.incidentId)) : null,
    };
  });
  await COPY_STEPS.execute(tx, { fromRunId: from.id, toRunId, copies: JSON.stringify(copies) });
}

/** Gives a retry the outcomes of `calls`, and those that its forerunner was given and never came to use. */
export async function carryCalls(
  tx: Queries,
  from: Rows.Run,
  toRunId: string,
  calls: readonly RecordedStep[],
  usedKeys: ReadonlySet<string>,
): Promise<void> {
  const rows = await tx.step.findMany({
    where: { runId: from.id, index: { in: calls.map(({ index }) => index) } },
    select: { key: true, status: true, result: true },
    orderBy: { index: 'asc' },
  });
  const carried: JournalPage['carried'] = [
    ...(JSON.parse(from.carriedCalls ?? '[]') as JournalPage['carried']).filter(({ key }) => !usedKeys.has(key)),
    ...rows.map(({ key, status, result }) => ({
      key,
      result,
      status: status === 'completed' || status === 'failed' ? status : ('unknown_outcome' as const),
    })),
  ];
  if (carried.length > 0)
    await tx.run.updateMany({ where: { id: toRunId }, data: { carriedCalls: JSON.stringify(carried) } });
}

const RESULT_BYTES = new Statement<{ runId: string; indexes: number[] }, { bytes: number }>(
  'result-bytes',
  `SELECT coalesce(sum(octet_length(result)), 0)::float8 AS bytes FROM steps WHERE run_id = @runId AND index = ANY(@indexes::int[])`,
);

export async function resultBytesOf(db: Queries, runId: string, steps: readonly RecordedStep[]): Promise<number> {
  return (await RESULT_BYTES.first(db, { runId, indexes: steps.map(({ index }) => index) }))?.bytes ?? 0;
}
