import type { JournalPage } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { attemptToken, type AttemptId } from './attempt-token';

const PAGE_STEPS = 1000;
const PAGE_BYTES = 1024 * 1024;

/** octet_length reads only a stored value's header, so results beyond the page are never fetched. */
const SETTLED_STEPS_PAGE = new Statement<{ runId: string; after: number }, JournalPage['settled'][number]>(
  'settled-steps-page',
  `
  WITH next AS (
    SELECT position, coalesce(octet_length(result), 0) AS bytes FROM steps
    WHERE run_id = @runId AND position > @after ORDER BY position LIMIT ${PAGE_STEPS}
  ), sized AS (
    SELECT position, sum(bytes) OVER (ORDER BY position) - bytes AS bytes_before FROM next
  )
  SELECT index, kind, name, input_hash AS "inputHash", key, position /* not null */, status::text, result FROM steps
  WHERE run_id = @runId AND position > @after AND position <= (SELECT max(position) FROM sized WHERE bytes_before < ${PAGE_BYTES})
  ORDER BY position`,
);

/** A step that a worker left as running when it handed the run over is one that it did not start. */
const UNSETTLED_STEPS = new Statement<{ runId: string }, Required<JournalPage['unsettled'][number]>>(
  'unsettled-steps',
  `
  SELECT index, kind, name, input_hash AS "inputHash", key, policy,
    CASE status WHEN 'running' THEN 'interrupted' WHEN 'decided' THEN 'waiting' ELSE status::text END AS status, tries,
    CASE status WHEN 'decided' THEN 0 WHEN 'waiting' THEN date_part('epoch', due_at - now()) * 1000 END AS "dueInMs",
    kind IN ('step', 'tool') AND index = ANY(ARRAY(SELECT DISTINCT unnest(step_indexes) FROM output_pieces WHERE run_id = @runId)) AS "hasEmitted"
  FROM steps WHERE run_id = @runId AND position IS NULL`,
);

export async function holdsAttempt(db: Queries, workerId: string, { runId, attempt }: AttemptId): Promise<boolean> {
  return (await db.run.count({ where: { id: runId, attempt, workerId } })) > 0;
}

/** The results after position `after`, a page at a time, and with the last page the steps that have none yet. Undefined for a stale attempt. */
export async function readJournalPage(
  db: Queries,
  workerId: string,
  { runId, attempt }: AttemptId,
  after: number,
): Promise<JournalPage | undefined> {
  if (!(await holdsAttempt(db, workerId, { runId, attempt }))) return undefined;

  const settled = await SETTLED_STEPS_PAGE.rows(db, { runId, after });
  const last = settled.at(-1)?.position;
  if (
    last !== undefined &&
    (await db.step.findFirst({ where: { runId, position: { gt: last } }, select: { index: true } }))
  ) {
    return { settled, more: true, unsettled: [], carried: [] };
  }

  const unsettled = await UNSETTLED_STEPS.rows(db, { runId });
  return { settled, more: false, unsettled, carried: await stillCarried(db, runId) };
}

/** Each outcome is given once, so one that an earlier attempt recorded is left out. */
async function stillCarried(db: Queries, runId: string): Promise<JournalPage['carried']> {
  const { carriedCalls } = await db.run.findUniqueOrThrow({ where: { id: runId }, select: { carriedCalls: true } });
  if (carriedCalls === null) return [];
  const carried = JSON.parse(carriedCalls) as JournalPage['carried'];
  const recorded = await db.step.findMany({
    where: { runId, key: { in: carried.map(({ key }) => key) }, position: { not: null } },
    select: { key: true },
  });
  const used = new Set(recorded.map(({ key }) => key));
  return carried.filter(({ key }) => !used.has(key));
}

/** The attempts on a worker whose runs have been cancelled or have timed out. */
export async function attemptsToCancel(db: Queries, workerId: string): Promise<string[]> {
  const runs = await db.run.findMany({
    where: { workerId, endedAt: { not: null } },
    select: { id: true, attempt: true },
    orderBy: { id: 'asc' },
  });
  return runs.map(({ id, attempt }) => attemptToken({ runId: id, attempt }));
}
