import type { BulkAction, RetryOptions, RunSelection } from '@berthage/contracts';
import { type HotPath, type NoParameters, type Queries, type Rows, Statement } from '@berthage/platform';

export interface BulkActionRecord extends Omit<Rows.BulkAction, 'filter' | 'options' | 'skipped'> {
  filter: RunSelection;
  /** Empty for a cancel. */
  options: Partial<RetryOptions>;
  skipped: BulkAction['skipped'];
}

export type BulkProgress = Pick<BulkActionRecord, 'lastRunId' | 'done' | 'skippedCount' | 'skipped' | 'message'>;

type NewBulkAction = Omit<BulkActionRecord, keyof BulkProgress | 'status' | 'dueAt' | 'endedAt'>;

/** The database's time, rounded as a run's `created_at` is, so that no run which has been committed is later. */
const DATABASE_TIME = new Statement<NoParameters, { now: Date }>(
  'database-time',
  'SELECT now()::timestamptz(3) AS now',
);

export async function databaseTime(db: Queries): Promise<Date> {
  return (await DATABASE_TIME.one(db, {})).now;
}

/** An action that matches no run is stored as completed. */
export async function insertBulkAction(tx: Queries, action: NewBulkAction): Promise<BulkActionRecord> {
  const ended = action.total === 0 && !action.isCapped && { status: 'completed' as const, endedAt: action.createdAt };
  return (await tx.bulkAction.create({ data: { ...action, ...ended, dueAt: action.createdAt } })) as BulkActionRecord;
}

export async function findBulkAction(db: Queries, id: string): Promise<BulkActionRecord | null> {
  return (await db.bulkAction.findUnique({ where: { id } })) as BulkActionRecord | null;
}

export async function findRunningBulkActions(db: Queries, projectId: string): Promise<string[]> {
  const where = { projectId, endedAt: null };
  return (await db.bulkAction.findMany({ where, select: { id: true }, orderBy: { id: 'asc' } })).map(({ id }) => id);
}

/**
 * The projects take turns, and so do the actions of one project. The action is put off for a second, which is how long it
 * rests if its batch fails or has to wait. A batch that gets somewhere makes it due again.
 */
const TAKE_NEXT_BULK_ACTION = new Statement<NoParameters, { id: string }>(
  'take-next-bulk-action',
  `
  UPDATE bulk_actions SET due_at = now() + interval '1 s'
  WHERE id = (
    SELECT id FROM bulk_actions WHERE ended_at IS NULL AND due_at <= now()
    ORDER BY max(due_at) OVER (PARTITION BY project_id), due_at LIMIT 1)
  RETURNING id`,
);

export async function takeNextBulkAction(hotPath: HotPath, db: Queries): Promise<BulkActionRecord | null> {
  const [next] = await hotPath.run(TAKE_NEXT_BULK_ACTION, {});
  return next ? findBulkAction(db, next.id) : null;
}

const SAVE_BULK_PROGRESS = new Statement<Omit<BulkProgress, 'skipped'> & { id: string; skipped: string }>(
  'save-bulk-progress',
  `
  UPDATE bulk_actions SET last_run_id = @lastRunId::text, done = @done, skipped_count = @skippedCount, skipped = @skipped::jsonb,
    message = @message, due_at = CASE WHEN last_run_id = @lastRunId THEN due_at ELSE date_trunc('milliseconds', clock_timestamp()) END
  WHERE id = @id`,
);

export async function saveBulkProgress(tx: Queries, id: string, progress: BulkProgress): Promise<void> {
  await SAVE_BULK_PROGRESS.execute(tx, { ...progress, id, skipped: JSON.stringify(progress.skipped) });
}

/** Does nothing to an action that has ended. */
export async function endBulkAction(
  tx: Queries,
  id: string,
  status: 'completed' | 'stopped',
  message: string | null = null,
): Promise<void> {
  await tx.bulkAction.updateMany({ where: { id, endedAt: null }, data: { status, message, endedAt: new Date() } });
}
