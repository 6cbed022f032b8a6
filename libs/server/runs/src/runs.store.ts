import { Problem, type Queries, type Rows, Statement } from '@berthage/platform';
import { IS_LIMITED } from './run-status';

export type RunHandle = Pick<Rows.Run, 'id' | 'projectId' | 'environmentId' | 'endedAt'>;

export function findRunHandle(db: Queries, id: string): Promise<RunHandle | null> {
  return db.run.findUnique({
    where: { id },
    select: { id: true, projectId: true, environmentId: true, endedAt: true },
  });
}

/** The run's own row holds its idempotency key, which keeps keyed submissions in the batch. */
export function findRunByKey(
  db: Queries,
  createdBy: string,
  idempotencyKey: string,
): Promise<Pick<Rows.Run, 'id' | 'fingerprint'> | null> {
  return db.run.findFirst({ where: { createdBy, idempotencyKey }, select: { id: true, fingerprint: true } });
}

const LOCK_RUN = new Statement<{ id: string }>('lock-run', 'SELECT FROM runs WHERE id = @id FOR NO KEY UPDATE');

export async function lockRun(tx: Queries, id: string): Promise<Rows.Run> {
  await LOCK_RUN.execute(tx, { id });
  const run = await tx.run.findUnique({ where: { id } });
  // Retention may have taken it since it was opened.
  if (run === null) throw Problem.notFound(`The run ${id}`);
  return run;
}

type RunState = Pick<Rows.Run, 'status' | 'endedAt' | 'hasWaits'>;

const LOCK_RUN_STATUS = new Statement<{ id: string }, RunState>(
  'lock-run-status',
  'SELECT status, ended_at AS "endedAt", has_waits AS "hasWaits" FROM runs WHERE id = @id FOR NO KEY UPDATE',
);

/** As `lockRun`, without reading the run's payloads. */
export async function lockRunStatus(tx: Queries, id: string): Promise<RunState> {
  const run = await LOCK_RUN_STATUS.first(tx, { id });
  if (run === undefined) throw Problem.notFound(`The run ${id}`);
  return run;
}

export async function hasUnfinishedRuns(db: Queries, environmentId: string): Promise<boolean> {
  return (await db.run.findFirst({ where: { environmentId, endedAt: null }, select: { id: true } })) !== null;
}

export async function findUnfinishedRunOfSchedule(
  db: Queries,
  environmentId: string,
  schedule: string,
): Promise<string | undefined> {
  return (await db.run.findFirst({ where: { environmentId, schedule, endedAt: null }, select: { id: true } }))?.id;
}

const COUNT_QUEUED = new Statement<{ environmentId: string }, { count: number }>(
  'count-queued',
  `SELECT ((SELECT count(*) FROM runs WHERE environment_id = @environmentId AND status = 'queued')
    + (SELECT count(*) FROM runs WHERE environment_id = @environmentId AND status = 'waiting')
    + (SELECT count(*) FROM runs WHERE environment_id = @environmentId AND ${IS_LIMITED}))::int AS count`,
);

/** The runs that count toward the queue limit, which takes in those that are waiting. */
export async function countQueued(db: Queries, environmentId: string): Promise<number> {
  return (await COUNT_QUEUED.first(db, { environmentId }))?.count ?? 0;
}
