import { type Queries, type Rows, Statement } from '@berthage/platform';
import type { CallId } from './children.store';

const CHILDREN_PER_PASS = 25;
const LOOK_AGAIN_MS = 250;

/** A child that the retried run had itself inherited and never came to is handed on. */
const INHERIT_CHILDREN = new Statement<{ fromRunId: string; toRunId: string; repeatUnknown: boolean }>(
  'inherit-children',
  `
  INSERT INTO inherited_children (run_id, key, child_id, repeat_unknown)
  SELECT DISTINCT ON (key) @toRunId::text, key, child_id, @repeatUnknown::boolean FROM (
    SELECT key, child_id, 0 AS rank FROM steps s WHERE run_id = @fromRunId AND child_id IS NOT NULL
      AND NOT EXISTS (SELECT FROM steps WHERE run_id = @toRunId AND index = s.index OFFSET 0)
    UNION ALL
    SELECT key, child_id, 1 FROM inherited_children WHERE run_id = @fromRunId) children
  ORDER BY key, rank`,
);

/** Call once the retry has its steps. It gets the children whose outcomes are not among those. */
export async function inheritChildren(
  tx: Queries,
  fromRunId: string,
  toRunId: string,
  repeatUnknown: boolean,
): Promise<void> {
  await INHERIT_CHILDREN.execute(tx, { fromRunId, toRunId, repeatUnknown });
}

const CALL_INHERITED_CHILDREN = new Statement<{ calls: string }, CallId & { childId: string }>(
  'call-inherited-children',
  `
  UPDATE inherited_children c SET step_index = n.index, due_at = CASE WHEN n.detached THEN NULL ELSE now() END
  FROM json_to_recordset(@calls::json) AS n("runId" text, index int, key text, detached boolean)
  WHERE c.run_id = n."runId" AND c.key = n.key AND c.step_index IS NULL
  RETURNING c.run_id AS "runId", n.index, c.child_id AS "childId"`,
);

/** Finds the calls that have an inherited child, and makes those due that are not detached. */
export function callInheritedChildren(
  tx: Queries,
  calls: readonly (CallId & { key: string; detached: boolean | undefined })[],
): Promise<(CallId & { childId: string })[]> {
  return CALL_INHERITED_CHILDREN.rows(tx, { calls: JSON.stringify(calls) });
}

export async function findRetryWithDueChildren(db: Queries): Promise<string | undefined> {
  const where = { dueAt: { not: null } };
  return (await db.inheritedChild.findFirst({ where, orderBy: { dueAt: 'asc' }, select: { runId: true } }))?.runId;
}

export type DueChild = Pick<Rows.InheritedChild, 'runId' | 'key' | 'childId' | 'repeatUnknown'> & { index: number };

/** Takes the children that are due. Until they are settled, they become due again in a moment. */
const TAKE_DUE_CHILDREN = new Statement<{ runId: string }, DueChild>(
  'take-due-children',
  `
  UPDATE inherited_children SET due_at = now() + ${LOOK_AGAIN_MS} * interval '1 ms'
  WHERE run_id = @runId AND key = ANY(ARRAY(
    SELECT key FROM inherited_children WHERE run_id = @runId AND due_at <= now() ORDER BY due_at, step_index LIMIT ${CHILDREN_PER_PASS}))
  RETURNING run_id AS "runId", key, child_id AS "childId", repeat_unknown AS "repeatUnknown", step_index AS index /* not null */`,
);

export function takeDueChildren(tx: Queries, runId: string): Promise<DueChild[]> {
  return TAKE_DUE_CHILDREN.rows(tx, { runId });
}

/** Puts this retry's children off for a moment, so that other retries go first. */
export async function putOffDueChildren(db: Queries, runId: string): Promise<void> {
  const data = { dueAt: new Date(Date.now() + LOOK_AGAIN_MS) };
  await db.inheritedChild.updateMany({ where: { runId, dueAt: { not: null } }, data });
}

/** Stops continuing the children of a retry that has ended. Its own retry inherits them in turn. */
export async function leaveDueChildren(tx: Queries, runId: string): Promise<void> {
  await tx.inheritedChild.updateMany({ where: { runId, dueAt: { not: null } }, data: { dueAt: null } });
}

export type ChildState = Pick<Rows.Run, 'id' | 'status' | 'workerId' | 'parentId' | 'endedAt'>;

const LATEST_RETRY = new Statement<{ runId: string }, ChildState>(
  'latest-retry',
  `
  WITH RECURSIVE line AS (
    SELECT @runId::text AS id, 0 AS length
    UNION ALL
    SELECT r.id, line.length + 1 FROM line JOIN runs r ON r.retry_of = line.id AND r.key_scope IS NOT NULL)
  SELECT id, status, worker_id AS "workerId", parent_id AS "parentId", ended_at AS "endedAt"
  FROM runs WHERE id = (SELECT id FROM line ORDER BY length DESC LIMIT 1)`,
);

/** The latest retry that went on from a run's steps, or the run itself if there is none. */
export function findLatestRetry(db: Queries, runId: string): Promise<ChildState | undefined> {
  return LATEST_RETRY.first(db, { runId });
}

export interface Parentage {
  parentId: string;
  parentStep: number;
  depth: number;
}

const ADOPT_RUN = new Statement<Parentage & { runId: string }>(
  'adopt-run',
  `
  UPDATE runs SET parent_id = @parentId, parent_step = @parentStep, depth = @depth
  WHERE id = (SELECT id FROM runs WHERE id = @runId AND parent_id IS NULL AND ended_at IS NULL FOR NO KEY UPDATE SKIP LOCKED)`,
);

/** False if the run has ended, has a parent, or is being written to. */
export async function adoptRun(tx: Queries, runId: string, parentage: Parentage): Promise<boolean> {
  return (await ADOPT_RUN.execute(tx, { runId, ...parentage })) > 0;
}

const ATTACH_CHILD = new Statement<CallId & { key: string; childId: string; hasEnded: boolean; error: string | null }>(
  'attach-child',
  `
  WITH settled AS (
    DELETE FROM inherited_children WHERE run_id = @runId AND key = @key
  ), noted AS (
    INSERT INTO child_ends (parent_id, parent_step, child_id) SELECT @runId::text, @index::int, @childId::text WHERE @hasEnded::boolean
    ON CONFLICT DO NOTHING)
  UPDATE steps SET child_id = @childId, result = @error::text, outcome = CASE WHEN @error IS NOT NULL THEN 'failed'::step_status END,
    due_at = CASE WHEN @error IS NOT NULL THEN date_trunc('milliseconds', now()) END
  WHERE run_id = @runId AND index = @index AND status = 'waiting'`,
);

/** Makes the retry's step wait for this run. With `error`, the step fails instead. */
export async function attachChild(
  tx: Queries,
  { runId, index, key }: DueChild,
  { childId, hasEnded = false, error = null }: { childId: string; hasEnded?: boolean; error?: string | null },
): Promise<void> {
  await ATTACH_CHILD.execute(tx, { runId, index, key, childId, hasEnded, error });
}
