import type { Page, QueryOf, Worker, WorkerStatus } from '@berthage/contracts';
import { newestFirst, type Prisma, type Queries, toPage } from '@berthage/platform';
import { toWorker, type WorkerRecord } from './workers.store';

const LIVE_OR_PARKED = [{ exitedAt: null }, { parkedAt: { not: null } }];

/** Without a status in the query, it lists all but those that have exited. */
export async function listWorkers(
  db: Queries,
  environmentId: string,
  query: QueryOf<'listWorkers'>,
): Promise<Page<Worker>> {
  const workers = await findWorkers(db, newestFirst(query, { environmentId, ...withStatus(query.status) }));
  return toPage(workers, query, ({ id }) => id, toWorker);
}

/** The workers that are live or parked, and those that ran out of memory after `oomSince`. */
export function findWorkersForHealth(db: Queries, environmentIds: string[], oomSince: Date): Promise<WorkerRecord[]> {
  const ranOutOfMemory = { exitedAt: { gt: oomSince }, exit: { path: ['verdict'], string_starts_with: 'oom' } };
  return findWorkers(db, { where: { environmentId: { in: environmentIds }, OR: [...LIVE_OR_PARKED, ranOutOfMemory] } });
}

export async function findLastExitedWorker(
  db: Queries,
  environmentId: string,
  since: Date,
): Promise<WorkerRecord | undefined> {
  const where = { environmentId, exitedAt: { gt: since } };
  return (await findWorkers(db, { where, orderBy: { exitedAt: 'desc' }, take: 1 }))[0];
}

/** The newest workers that were started for this deployment with this artifact. */
export function findLatestWorkers(
  db: Queries,
  { environmentId, deploymentId, artifactId }: Pick<WorkerRecord, 'environmentId' | 'deploymentId' | 'artifactId'>,
  limit: number,
): Promise<WorkerRecord[]> {
  return findWorkers(db, { where: { environmentId, deploymentId, artifactId }, orderBy: { id: 'desc' }, take: limit });
}

/** The workers that were live at some time in the span: the live ones first, and then by their exit, newest first. */
export function findWorkersLiveBetween(
  db: Queries,
  { environmentId, id }: { environmentId: string; id: string | undefined },
  { from, to }: { from: Date; to: Date },
  limit: number,
): Promise<WorkerRecord[]> {
  return findWorkers(db, {
    where: { environmentId, id, createdAt: { lt: to }, OR: [{ exitedAt: null }, { exitedAt: { gte: from } }] },
    orderBy: [{ exitedAt: { sort: 'desc', nulls: 'first' } }, { id: 'desc' }],
    take: limit,
  });
}

async function findWorkers(
  db: Queries,
  query: Pick<Prisma.WorkerFindManyArgs, 'where' | 'orderBy' | 'take'>,
): Promise<WorkerRecord[]> {
  return (await db.worker.findMany(query)) as WorkerRecord[];
}

/** A parked worker is stored as exited, with `parkedAt` set. */
function withStatus(status: WorkerStatus | undefined): Prisma.WorkerWhereInput {
  if (status === undefined) return { OR: LIVE_OR_PARKED };
  if (status === 'parked') return { status: 'exited', parkedAt: { not: null } };
  return status === 'exited' ? { status, parkedAt: null } : { status };
}
