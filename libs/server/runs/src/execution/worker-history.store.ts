import { type Queries, Statement } from '@berthage/platform';

// What a worker has done with the runs that it was given.

export interface WorkAtExit {
  /** It finished a run or a step. */
  didWork: boolean;
  heldRuns: number;
  /** It holds a run for which it has recorded a step, and so has surely received it. */
  holdsStartedRun: boolean;
  /** It holds a run that the worker before it also left behind after draining itself. */
  holdsRunLeftBefore: boolean;
}

export interface AttemptsGiven {
  hadSeveral: boolean;
  lastHasEnded: boolean;
}

const LOAD_WORK_AT_EXIT = new Statement<{ workerId: string }, WorkAtExit>(
  'load-work-at-exit',
  `
  SELECT count(*)::int AS "heldRuns",
    coalesce(bool_or(EXISTS (SELECT FROM steps WHERE run_id = r.id AND attempt = r.attempt)), false) AS "holdsStartedRun",
    coalesce(bool_or(EXISTS (
      SELECT FROM attempts a JOIN workers w ON w.id = a.worker_id
      WHERE a.run_id = r.id AND a.number = r.attempt - 1 AND w.drained_itself AND a.ended_at >= w.exited_at
    )), false) AS "holdsRunLeftBefore",
    EXISTS (
      SELECT FROM attempts a WHERE a.worker_id = @workerId AND (a.end_reason = 'finished'
        OR EXISTS (SELECT FROM steps WHERE run_id = a.run_id AND attempt = a.number AND position IS NOT NULL))
    ) AS "didWork"
  FROM runs r WHERE r.worker_id = @workerId AND r.ended_at IS NULL`,
);

const LOAD_ATTEMPTS_GIVEN = new Statement<{ workerId: string }, AttemptsGiven>(
  'load-attempts-given',
  `
  SELECT ordinal > 1 AS "hadSeveral", ended_at IS NOT NULL AS "lastHasEnded"
  FROM attempts WHERE worker_id = @workerId ORDER BY ordinal DESC LIMIT 1`,
);

/** Undefined if the worker has had none. */
export function loadAttemptsGiven(db: Queries, workerId: string): Promise<AttemptsGiven | undefined> {
  return LOAD_ATTEMPTS_GIVEN.first(db, { workerId });
}

export async function countAttemptsGiven(db: Queries, workerId: string): Promise<number> {
  const last = await db.attempt.findFirst({
    where: { workerId },
    orderBy: { ordinal: 'desc' },
    select: { ordinal: true },
  });
  return Number(last?.ordinal ?? 0);
}

export async function loadWorkAtExit(db: Queries, workerId: string): Promise<WorkAtExit> {
  return (await LOAD_WORK_AT_EXIT.first(db, { workerId })) as WorkAtExit;
}

/** Whether a run that the worker holds has got no further since another worker died with it. */
export async function holdsRunThatDiedBefore(db: Queries, workerId: string): Promise<boolean> {
  return (await db.run.count({ where: { workerId, endedAt: null, deathsWithoutProgress: { gt: 0 } } })) > 0;
}

const FIND_RUNS_ATTEMPTED_BY = new Statement<{ workerId: string; runIds: string[] }, { id: string }>(
  'find-runs-attempted-by',
  `
  SELECT id FROM unnest(@runIds::text[]) AS id
  WHERE @workerId::text = ANY(ARRAY(SELECT worker_id FROM attempts WHERE run_id = id))`,
);

/** Those of the runs that the worker has been given. */
export async function findRunsAttemptedBy(db: Queries, workerId: string, runIds: string[]): Promise<Set<string>> {
  if (runIds.length === 0) return new Set();
  const rows = await FIND_RUNS_ATTEMPTED_BY.rows(db, { workerId, runIds: [...new Set(runIds)] });
  return new Set(rows.map(({ id }) => id));
}
