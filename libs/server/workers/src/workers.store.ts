import type { Description, DrainGraces, Size, Worker, WorkerExit, WorkerStatus } from '@berthage/contracts';
import { type Queries, type Rows, Statement } from '@berthage/platform';
import { isSpare, type Placement } from './placement';

export interface WorkerRecord extends Omit<Rows.Worker, 'size' | 'grownSize' | 'placement' | 'exit'> {
  size: Size | null;
  grownSize: Size | null;
  placement: Placement | null;
  exit: WorkerExit | null;
}

const LOCK_WORKER = new Statement<{ id: string }>(
  'lock-worker',
  'SELECT FROM workers WHERE id = @id FOR NO KEY UPDATE',
);

const MARK_WORKER_REGISTERED = new Statement<{ id: string; sdk: string; instance: string | null }>(
  'mark-worker-registered',
  `UPDATE workers SET sdk = @sdk, instance = @instance
  WHERE id = @id AND exited_at IS NULL AND (instance IS NULL OR instance = @instance)`,
);

const MARK_WORKER_READY = new Statement<{ id: string }>(
  'mark-worker-ready',
  `UPDATE workers SET status = 'ready', ready_at = now(), last_seen_at = now()
  WHERE id = @id AND status = 'starting' AND sdk IS NOT NULL`,
);

/** The table is joined to itself because RETURNING sees only the new row, and `before` has the old one. */
const RENEW_LEASE = new Statement<{ id: string; memoryMib: number; isCrowded: boolean }, { hasRoomAgain: boolean }>(
  'renew-lease',
  `UPDATE workers w SET last_seen_at = now(), memory_mib = @memoryMib,
    crowded_since = CASE WHEN @isCrowded THEN coalesce(w.crowded_since, now()) END
  FROM workers before WHERE w.id = @id AND before.id = w.id AND w.exited_at IS NULL
  RETURNING before.crowded_since IS NOT NULL AND w.crowded_since IS NULL AS "hasRoomAgain"`,
);

/** `least` ignores nulls, so a missing deadline leaves the other in place. */
const MARK_WORKER_DRAINING = new Statement<{ id: string; stopAfter: Date | null; killAfter: Date | null }>(
  'mark-worker-draining',
  `UPDATE workers SET status = 'draining',
    stop_after = least(stop_after, @stopAfter::timestamptz),
    kill_after = least(kill_after, @killAfter::timestamptz)
  WHERE id = @id AND exited_at IS NULL`,
);

/**
 * Gives the spare worker its placement. `ready_at` starts afresh, because it decides when a side worker must give up
 * its place.
 */
const ASSIGN_SPARE = new Statement<{ id: string; placement: string | null }>(
  'assign-spare',
  `UPDATE workers SET placement = @placement::jsonb, ready_at = CASE WHEN ready_at IS NOT NULL THEN now() END,
    role = (CASE WHEN @placement::jsonb IS NULL THEN 'main' ELSE 'side' END)::worker_role
  WHERE id = @id`,
);

const MARK_PASSING_OVER = new Statement<{ id: string; isPassingOver: boolean }>(
  'mark-passing-over',
  'UPDATE workers SET passing_over_since = CASE WHEN @isPassingOver THEN now() END WHERE id = @id',
);

const FIND_WORKER_DIRECTIVES = new Statement<{ id: string }, { drain: boolean; concurrency: number }>(
  'find-worker-directives',
  `SELECT w.status = 'draining' AS drain, e.concurrency
  FROM workers w JOIN environments e ON e.id = w.environment_id
  WHERE w.id = @id AND w.exited_at IS NULL`,
  { staysPrepared: true },
);

export async function findWorker(
  db: Queries,
  where: { id: string } | { tokenHash: string },
): Promise<WorkerRecord | undefined> {
  return ((await db.worker.findUnique({ where })) as WorkerRecord | null) ?? undefined;
}

export async function filterWorkerTokens(db: Queries, tokenHashes: string[]): Promise<string[]> {
  const workers = await db.worker.findMany({ where: { tokenHash: { in: tokenHashes } }, select: { tokenHash: true } });
  return workers.map(({ tokenHash }) => tokenHash);
}

export function countLiveWorkers(db: Queries, environmentId: string): Promise<number> {
  return db.worker.count({ where: { environmentId, exitedAt: null } });
}

/** Whether the worker is to drain, and its environment's concurrency. Undefined if it has exited. */
export function findDirectives(db: Queries, id: string): Promise<{ drain: boolean; concurrency: number } | undefined> {
  return FIND_WORKER_DIRECTIVES.first(db, { id });
}

/** Waits for claims in flight, and keeps new ones out until the commit. */
export async function lockWorker(tx: Queries, id: string): Promise<WorkerRecord | undefined> {
  await LOCK_WORKER.execute(tx, { id });
  return findWorker(tx, { id });
}

export type NewWorker = Pick<
  WorkerRecord,
  'id' | 'projectId' | 'environmentId' | 'deploymentId' | 'artifactId' | 'tokenHash' | 'runtimeId' | 'heapCeiling'
> & {
  size: Size;
  placement: Placement | null;
};

export async function insertWorker(tx: Queries, { placement, ...fields }: NewWorker): Promise<void> {
  await tx.worker.createMany({
    data: {
      ...fields,
      status: 'starting',
      role: placement ? 'side' : 'main',
      placement: placement ? { ...placement } : undefined,
    },
  });
}

export async function assignSpare(tx: Queries, id: string, placement: Placement | null): Promise<void> {
  await ASSIGN_SPARE.execute(tx, { id, placement: placement && JSON.stringify(placement) });
}

export type NewUnmanagedWorker = Pick<WorkerRecord, 'id' | 'projectId' | 'environmentId' | 'hosting' | 'tokenHash'> &
  Partial<Pick<WorkerRecord, 'credentialId' | 'name'>>;

export async function insertUnmanagedWorker(tx: Queries, fields: NewUnmanagedWorker): Promise<void> {
  await tx.worker.createMany({ data: { ...fields, status: 'starting', role: 'main' } });
}

export async function markLaunched(db: Queries, id: string): Promise<void> {
  await db.worker.updateMany({ where: { id }, data: { launchedAt: new Date() } });
}

/**
 * Also restarts the clock that limits how long the worker may take to become ready. What came before, finding a node and
 * pulling an image, has a deadline of its own.
 */
export async function recordProcess(
  db: Queries,
  id: string,
  process: { enforcement: string; pid: number | null },
): Promise<void> {
  await db.worker.updateMany({ where: { id }, data: { ...process, launchedAt: new Date() } });
}

/** False if the worker has exited, or another instance has registered as it. */
export async function markRegistered(db: Queries, id: string, sdk: string, instance: string | null): Promise<boolean> {
  return (await MARK_WORKER_REGISTERED.execute(db, { id, sdk, instance })) > 0;
}

export async function recordDescription(db: Queries, id: string, { features, baseMib }: Description): Promise<void> {
  await db.worker.updateMany({ where: { id }, data: { features, baseMib } });
}

export async function markPassingOver(db: Queries, id: string, isPassingOver: boolean): Promise<void> {
  await MARK_PASSING_OVER.execute(db, { id, isPassingOver });
}

/** Begins its lease. False unless the worker was starting and had registered. */
export async function markReady(db: Queries, id: string): Promise<boolean> {
  return (await MARK_WORKER_READY.execute(db, { id })) > 0;
}

/** Renews a worker's lease, and says whether it has just stopped being crowded. Undefined if it has exited. */
export function renewLease(
  db: Queries,
  id: string,
  memoryMib: number,
  isCrowded: boolean,
): Promise<{ hasRoomAgain: boolean } | undefined> {
  return RENEW_LEASE.first(db, { id, memoryMib, isCrowded });
}

/** Without graces, the worker may finish its runs however long they take. A second drain can bring the deadlines nearer, never push them back. */
export async function markDraining(tx: Queries, id: string, graces: DrainGraces | null): Promise<void> {
  const after = (ms: number | undefined): Date | null => (ms === undefined ? null : new Date(Date.now() + ms));
  await MARK_WORKER_DRAINING.execute(tx, {
    id,
    stopAfter: after(graces?.drainGraceMs),
    killAfter: after(graces?.unsafeDrainGraceMs),
  });
}

/**
 * Starts the drain that a worker asked for. Only the long grace applies, so that one run's fault does not cut off its
 * neighbours' steps. A drain that has already begun stays as it is.
 */
export async function markDrainedItself(db: Queries, id: string, { unsafeDrainGraceMs }: DrainGraces): Promise<void> {
  await db.worker.updateMany({
    where: { id, status: { in: ['starting', 'ready'] } },
    data: { status: 'draining', drainedItself: true, killAfter: new Date(Date.now() + unsafeDrainGraceMs) },
  });
}

/** Starts a drain with no deadline, and stores the reason for the exit to give. False unless the worker was ready. */
export async function markDrainingBecause(db: Queries, id: string, drainReason: string): Promise<boolean> {
  const data = { status: 'draining', drainReason } as const;
  return (await db.worker.updateMany({ where: { id, status: 'ready' }, data })).count > 0;
}

export async function markParked(tx: Queries, id: string, isParked: boolean): Promise<void> {
  await tx.worker.updateMany({ where: { id }, data: { parkedAt: isParked ? new Date() : null } });
}

export function statusOf({ status, parkedAt }: WorkerRecord): WorkerStatus {
  return parkedAt !== null && status === 'exited' ? 'parked' : status;
}

export async function markStopRequested(tx: Queries, id: string): Promise<void> {
  await tx.worker.updateMany({ where: { id, stopRequestedAt: null }, data: { stopRequestedAt: new Date() } });
}

export async function markExited(
  tx: Queries,
  id: string,
  exit: WorkerExit,
  peakMemoryMib: number | null,
): Promise<void> {
  await tx.worker.updateMany({
    where: { id, exitedAt: null },
    data: { status: 'exited', exitedAt: new Date(), exit, peakMemoryMib },
  });
}

export async function markRecovered(tx: Queries, id: string, runsAtExit: number): Promise<void> {
  await tx.worker.updateMany({ where: { id }, data: { runsAtExit } });
}

export function toWorker(worker: WorkerRecord): Worker {
  const { id, name, sdk, deploymentId, artifactId, role, size, grownSize, enforcement, pid, memoryMib, exit } = worker;
  return {
    id,
    name,
    sdk,
    deploymentId,
    artifactId,
    role: isSpare(worker.placement) ? 'spare' : role,
    status: statusOf(worker),
    size: grownSize ?? size,
    grownFrom: grownSize && size,
    enforcement,
    pid,
    workingSetMib: memoryMib,
    exit,
    createdAt: worker.createdAt.toISOString(),
    readyAt: worker.readyAt?.toISOString() ?? null,
    exitedAt: worker.exitedAt?.toISOString() ?? null,
  };
}
