import type { GrowthRefusal, Size } from '@berthage/contracts';
import { countEvents, newId, type NoParameters, type Queries, type Rows, Statement } from '@berthage/platform';
import { currentSizeOf } from './memory-limit';
import type { WorkerRecord } from './workers.store';

// Every change here is made under the worker's lock. The times are the database's, like those of attempts.

export interface Growth extends Omit<Rows.Growth, 'size' | 'refusal'> {
  size: Size;
  refusal: GrowthRefusal | null;
}

const INSERT_GROWTH = new Statement<{
  id: string;
  projectId: string;
  workerId: string;
  size: string;
  fromMib: number;
  status: Growth['status'];
  refusal: string | null;
}>(
  'insert-growth',
  `INSERT INTO growths (id, project_id, worker_id, size, from_mib, status, refusal, ended_at)
  VALUES (@id, @projectId, @workerId, @size::text::jsonb, @fromMib, @status::growth_status, @refusal::text::jsonb,
    CASE WHEN @status::growth_status = 'refused' THEN now() END)`,
);

/**
 * Marks a growth as applied. The new size counts from when it was reserved, so that every attempt that may have used it
 * records it.
 */
const APPLY_GROWTH = new Statement<{ workerId: string }>(
  'apply-growth',
  `WITH applied AS (
    UPDATE growths SET status = 'applied' WHERE worker_id = @workerId AND ended_at IS NULL AND status = 'reserved'
    RETURNING size, created_at
  ), outgrown AS (
    UPDATE growths g SET ended_at = applied.created_at FROM applied
    WHERE g.worker_id = @workerId AND g.ended_at IS NULL AND g.status = 'applied'
  )
  UPDATE workers SET grown_size = applied.size, crowded_since = NULL, last_seen_at = now()
  FROM applied WHERE id = @workerId`,
);

const END_GROWTHS = new Statement<{ workerId: string }>(
  'end-growths',
  'UPDATE growths SET ended_at = now() WHERE worker_id = @workerId AND ended_at IS NULL',
);

const SET_GROWN_SIZE = new Statement<{ workerId: string; size: string | null }>(
  'set-grown-size',
  'UPDATE workers SET grown_size = @size::text::jsonb WHERE id = @workerId',
);

const FIND_GROWN_WORKERS = new Statement<NoParameters, { id: string }>(
  'find-grown-workers',
  `SELECT DISTINCT w.id FROM growths g JOIN workers w ON w.id = g.worker_id
  WHERE g.ended_at IS NULL AND w.exited_at IS NULL`,
);

async function insertGrowth(
  tx: Queries,
  worker: WorkerRecord,
  size: Size,
  status: Growth['status'],
  refusal?: GrowthRefusal,
): Promise<void> {
  await INSERT_GROWTH.execute(tx, {
    id: newId('grw'),
    projectId: worker.projectId,
    workerId: worker.id,
    size: JSON.stringify(size),
    fromMib: currentSizeOf(worker)?.memoryMib ?? 0,
    status,
    refusal: refusal ? JSON.stringify(refusal) : null,
  });
}

/** The live workers that are grown, or about to be. */
export async function findGrownWorkerIds(db: Queries): Promise<string[]> {
  return (await FIND_GROWN_WORKERS.rows(db, {})).map(({ id }) => id);
}

/** The growth that the worker has now, and the one that is reserved for it. Either may be missing. */
export async function findOpenGrowths(db: Queries, workerId: string): Promise<Growth[]> {
  return (await db.growth.findMany({ where: { workerId, endedAt: null } })) as Growth[];
}

export async function findReservedGrowths(db: Queries, projectId: string): Promise<Growth[]> {
  return (await db.growth.findMany({ where: { endedAt: null, projectId, status: 'reserved' } })) as Growth[];
}

export async function findGrowth(db: Queries, id: string): Promise<(Growth & { environment: string }) | undefined> {
  const include = { worker: { select: { environment: { select: { name: true } } } } };
  const row = await db.growth.findUnique({ where: { id }, include });
  return row ? { ...(row as Rows.Growth as Growth), environment: row.worker.environment.name } : undefined;
}

/** The sizes that these workers were grown to at some time in the span. At most the latest 1000, oldest first. */
export async function findGrowthsBetween(
  db: Queries,
  workerIds: string[],
  { from, to }: { from: Date; to: Date },
): Promise<Growth[]> {
  const rows = await db.growth.findMany({
    where: {
      workerId: { in: workerIds },
      status: 'applied',
      createdAt: { lt: to },
      OR: [{ endedAt: null }, { endedAt: { gt: from } }],
    },
    orderBy: { id: 'desc' },
    take: 1000,
  });
  return rows.reverse() as Growth[];
}

export function markGrowthReserved(tx: Queries, worker: WorkerRecord, size: Size): Promise<void> {
  return insertGrowth(tx, worker, size, 'reserved');
}

/** This also renews the worker's lease, which the worker could not do while it was frozen. */
export async function markGrowthApplied(tx: Queries, workerId: string): Promise<void> {
  await countEvents(tx, 'worker_resized', 'grown', await APPLY_GROWTH.execute(tx, { workerId }));
}

/** `size` is null if the worker is back at the size that it started with. */
export async function markShrunk(tx: Queries, worker: WorkerRecord, size: Size | null): Promise<void> {
  await endGrowths(tx, worker.id);
  if (size) await insertGrowth(tx, worker, size, 'applied');
  await SET_GROWN_SIZE.execute(tx, { workerId: worker.id, size: size && JSON.stringify(size) });
  await countEvents(tx, 'worker_resized', 'shrunk', 1);
}

export async function endGrowths(tx: Queries, workerId: string): Promise<void> {
  await END_GROWTHS.execute(tx, { workerId });
}

const REPEAT_REFUSAL_AFTER_MS = 60_000;

export async function wasRefusedLately(
  db: Queries,
  workerId: string,
  reason: GrowthRefusal['reason'],
): Promise<boolean> {
  const endedAt = { gt: new Date(Date.now() - REPEAT_REFUSAL_AFTER_MS) };
  return (await db.growth.count({ where: { workerId, endedAt, refusal: { path: ['reason'], equals: reason } } })) > 0;
}

/** Why the worker did not get the size that it last asked for, if that was a moment ago. */
export async function findRecentRefusal(db: Queries, workerId: string): Promise<GrowthRefusal | null> {
  const where = { workerId, endedAt: { gt: new Date(Date.now() - REPEAT_REFUSAL_AFTER_MS) } };
  return ((await db.growth.findFirst({ where, orderBy: { id: 'desc' } })) as Growth | null)?.refusal ?? null;
}

/** Records the refusal of a growth that was never reserved. */
export async function recordRefusal(
  tx: Queries,
  worker: WorkerRecord,
  size: Size,
  refusal: GrowthRefusal,
): Promise<void> {
  await insertGrowth(tx, worker, size, 'refused', refusal);
  await countEvents(tx, 'growth_refused', refusal.reason, 1);
}

/**
 * Records the refusal of a reserved growth. Unless the refusal is final, the reservation stays, since the runtime may
 * still apply it.
 */
export async function markGrowthRefused(
  tx: Queries,
  growth: Growth,
  refusal: GrowthRefusal,
  isFinal: boolean,
): Promise<void> {
  const ending = isFinal && { status: 'refused' as const, endedAt: new Date() };
  await tx.growth.update({ where: { id: growth.id }, data: { refusal, ...ending } });
  if (growth.refusal === null) await countEvents(tx, 'growth_refused', refusal.reason, 1);
}
