import { type NoParameters, type Queries, Statement } from '@berthage/platform';

const RUNS_PER_PASS = 200;
/** Runs that are queued together go through every statement together, and other tenants' writes wait behind those. */
export const RUNS_PER_TURN = 32;

const HAS_DEADLINE = 'wake_at IS NOT NULL AND ended_at IS NULL';

export interface NextWork {
  deadlineInMs: number | null;
  inheritedChildInMs: number | null;
  hasChildEnds: boolean;
  hasParentEnds: boolean;
  hasLimitChecks: boolean;
}

/** Finds when the waker next has work. It reads one entry of each of five indexes, however many runs wait. */
export const FIND_NEXT_WORK = new Statement<NoParameters, NextWork>(
  'find-next-work',
  `
  SELECT date_part('epoch', (SELECT wake_at FROM runs WHERE ${HAS_DEADLINE} ORDER BY wake_at LIMIT 1) - now()) * 1000 AS "deadlineInMs",
    date_part('epoch', (SELECT min(due_at) FROM inherited_children) - now()) * 1000 AS "inheritedChildInMs",
    EXISTS (SELECT FROM child_ends) AS "hasChildEnds", EXISTS (SELECT FROM parent_ends) AS "hasParentEnds",
    EXISTS (SELECT FROM limit_checks) AS "hasLimitChecks"`,
);

const LOCK_DUE_RUNS = new Statement<NoParameters, { id: string }>(
  'lock-due-runs',
  `
  SELECT id FROM runs WHERE ${HAS_DEADLINE} AND wake_at <= now()
  ORDER BY wake_at LIMIT ${RUNS_PER_TURN} FOR NO KEY UPDATE SKIP LOCKED`,
);

/** Hops from one project to the next in the index, and gives each that has due runs an equal share of the pass. */
const LOCK_DUE_RUNS_IN_TURNS = new Statement<NoParameters, { id: string }>(
  'lock-due-runs-in-turns',
  `
  WITH RECURSIVE head(project_id, wake_at) AS (
    SELECT '', NULL::timestamptz
    UNION ALL
    SELECT next.* FROM head, LATERAL (
      SELECT project_id, wake_at::timestamptz FROM runs WHERE ${HAS_DEADLINE} AND project_id > head.project_id
      ORDER BY project_id, wake_at LIMIT 1) next
  ), behind AS (
    SELECT project_id FROM head WHERE wake_at <= now() ORDER BY wake_at LIMIT ${RUNS_PER_PASS})
  SELECT due.id FROM behind, LATERAL (
    SELECT id FROM runs
    WHERE ${HAS_DEADLINE} AND (project_id, wake_at) <= (behind.project_id, now()) AND project_id >= behind.project_id
    ORDER BY project_id, wake_at LIMIT (SELECT least(${RUNS_PER_TURN}, ${RUNS_PER_PASS} / greatest(1, count(*))) FROM behind)
    FOR NO KEY UPDATE SKIP LOCKED) due`,
);

/**
 * Locks runs that are due, and gives each server different ones. `inTurns` costs a lookup for every project that has a
 * deadline, due or not.
 */
export async function lockDueRuns(tx: Queries, inTurns: boolean): Promise<string[]> {
  return (await (inTurns ? LOCK_DUE_RUNS_IN_TURNS : LOCK_DUE_RUNS).rows(tx, {})).map(({ id }) => id);
}

const LOCK_PARENTS_WITH_NEWS = new Statement<NoParameters, { id: string }>(
  'lock-parents-with-news',
  `
  SELECT parent.id FROM (SELECT parent_id FROM child_ends GROUP BY parent_id ORDER BY min(child_id) LIMIT ${RUNS_PER_PASS}) news,
    LATERAL (SELECT id FROM runs WHERE id = news.parent_id FOR NO KEY UPDATE SKIP LOCKED) parent`,
);

/** The runs that have yet to be told of a child's end. */
export async function lockParentsWithNews(tx: Queries): Promise<string[]> {
  return (await LOCK_PARENTS_WITH_NEWS.rows(tx, {})).map(({ id }) => id);
}
