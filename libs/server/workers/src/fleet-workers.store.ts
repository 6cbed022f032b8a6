import { type Queries, Statement } from '@berthage/platform';
import type { WorkerRecord } from './workers.store';

// What the controller asks about the workers that it looks after.

export async function findLiveWorkers(db: Queries, environmentId: string): Promise<WorkerRecord[]> {
  return (await db.worker.findMany({ where: { environmentId, exitedAt: null } })) as WorkerRecord[];
}

/** The live workers that count against the project's quota. */
export async function findLiveManagedWorkers(db: Queries, projectId: string): Promise<WorkerRecord[]> {
  const where = { projectId, exitedAt: null, deploymentId: { not: null } };
  return (await db.worker.findMany({ where })) as WorkerRecord[];
}

export async function findLiveWorkersOnRuntime(db: Queries, runtimeId: string): Promise<WorkerRecord[]> {
  return (await db.worker.findMany({ where: { runtimeId, exitedAt: null } })) as WorkerRecord[];
}

export async function findParkedWorkers(db: Queries, environmentId: string): Promise<WorkerRecord[]> {
  return (await db.worker.findMany({ where: { environmentId, parkedAt: { not: null } } })) as WorkerRecord[];
}

/** The worker that exited last comes first. */
export async function findWorkersExitedSince(
  db: Queries,
  environmentId: string,
  since: Date,
  limit: number,
): Promise<WorkerRecord[]> {
  const where = { environmentId, exitedAt: { gt: since } };
  return (await db.worker.findMany({ where, orderBy: { exitedAt: 'desc' }, take: limit })) as WorkerRecord[];
}

/** Workers that have exited, and whose runs have yet to be settled. */
export async function findUnrecoveredWorkerIds(db: Queries): Promise<string[]> {
  const where = { exitedAt: { not: null }, runsAtExit: null };
  return (await db.worker.findMany({ where, select: { id: true } })).map(({ id }) => id);
}

/** Managed workers that are live, or have exited and are not yet recovered. */
export async function findUnfinishedManagedWorkers(db: Queries): Promise<WorkerRecord[]> {
  return (await db.worker.findMany({ where: { runsAtExit: null, hosting: 'managed' } })) as WorkerRecord[];
}

// A row that is locked is being written by its worker's own request or by its exit, so it needs no renewal.
const RENEW_LEASES = new Statement<{ workerIds: string[] }>(
  'renew-leases',
  `UPDATE workers SET last_seen_at = now()
   WHERE id IN (
     SELECT id FROM workers WHERE id = ANY(@workerIds::text[]) AND exited_at IS NULL
     FOR NO KEY UPDATE SKIP LOCKED)`,
);

export async function renewLeases(db: Queries, workerIds: string[]): Promise<void> {
  await RENEW_LEASES.execute(db, { workerIds });
}

/** What the SDK in this code can do. Undefined if none of its workers is on record as having become ready. */
export async function findFeaturesOfCode(
  db: Queries,
  environmentId: string,
  artifactId: string,
): Promise<string[] | undefined> {
  const where = { environmentId, artifactId, readyAt: { not: null } };
  return (await db.worker.findFirst({ where, orderBy: { id: 'desc' }, select: { features: true } }))?.features;
}
