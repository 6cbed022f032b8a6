import type { JournalPage, Resolution } from '@berthage/contracts';
import { Problem, type Queries, type Rows } from '@berthage/platform';
import { unknownOutcomeError } from '../run-error';
import type { RecordedStep } from './plan-retry';

export async function lockRun(tx: Queries, id: string): Promise<Rows.Run> {
  await tx.$executeRaw`SELECT FROM runs WHERE id = ${id} FOR NO KEY UPDATE`;
  const run = await tx.run.findUnique({ where: { id } });
  // Retention may have taken it since it was opened.
  if (run === null) throw Problem.notFound(`The run ${id}`);
  return run;
}

export function recordedSteps(db: Queries, runId: string): Promise<RecordedStep[]> {
  return db.step.findMany({
    where: { runId },
    select: { index: true, position: true, calledAfter: true, name: true, key: true, policy: true, status: true },
  });
}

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
  await tx.$executeRaw`
    WITH copied AS (
      INSERT INTO steps (run_id, index, position, called_after, kind, name, policy, has_check, key, input_hash, input, status, result,
        settled_by, attempt, cut_off_error, started_at, ended_at)
      SELECT ${toRunId}, index, position, called_after, kind, name, policy, has_check, key, input_hash, input, status, result,
        settled_by, 0, copy.error, started_at, ended_at
      FROM json_to_recordset(${JSON.stringify(copies)}::json) AS copy(index int, error text) JOIN steps USING (index)
      WHERE run_id = ${from.id}
      RETURNING index, status, coalesce(octet_length(input), 0) + coalesce(octet_length(result), 0) AS bytes)
    UPDATE runs SET (step_count, journal_bytes, status) = (
      SELECT coalesce(max(index) + 1, 0), coalesce(sum(bytes), 0), CASE WHEN bool_or(status = 'held') THEN 'held' ELSE 'queued' END::run_status
      FROM copied)
    WHERE id = ${toRunId}`;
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

export async function resultBytesOf(db: Queries, runId: string, steps: readonly RecordedStep[]): Promise<number> {
  const [row] = await db.$queryRaw<{ bytes: number | null }[]>`
    SELECT sum(octet_length(result))::float8 AS bytes FROM steps WHERE run_id = ${runId} AND index = ANY(${steps.map(({ index }) => index)}::int[])`;
  return row?.bytes ?? 0;
}

/** Settles a held call, and re-queues the run if it was the last. The time held does not count toward the timeout. */
export async function resolveHeldStep(
  tx: Queries,
  runId: string,
  index: number,
  outcome: Resolution['outcome'],
  result: string | null,
): Promise<void> {
  const where = { runId, index };
  if (outcome === 'not_applied') {
    await tx.step.updateMany({ where, data: { status: 'interrupted' } });
  } else {
    const { _max } = await tx.step.aggregate({ where: { runId }, _max: { position: true } });
    const status = outcome === 'succeeded' ? 'completed' : 'failed';
    await tx.step.updateMany({
      where,
      data: { status, result, position: (_max.position ?? 0) + 1, settledBy: 'resolution', endedAt: new Date() },
    });
  }
  await tx.$executeRaw`
    UPDATE runs SET status = 'queued', deadline_at = deadline_at + (now() - waiting_since), waiting_since = now(),
      -- It stays a suspect only if something that was open at the death is still to run.
      suspect = suspect AND open.steps > 0, max_sharing = CASE WHEN open.steps > 0 THEN max_sharing ELSE own_sharing END
    FROM (SELECT count(*) AS steps, count(*) FILTER (WHERE status = 'held') AS held FROM steps WHERE run_id = ${runId} AND position IS NULL) open
    WHERE id = ${runId} AND open.held = 0`;
}
