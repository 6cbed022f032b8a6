import type { Page, QueryOf, Worker, WorkerStatus } from '@berthage/contracts';
import { newestFirst, type Prisma, type Queries, toPage } from '@berthage/platform';
import { findWorkers, toWorker, type WorkerRecord } from './workers.store';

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

/** Those that are live or parked, and those that ran out of memory after `oomSince`. */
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

/** A parked worker is stored as exited, with `parkedAt` set. */
function withStatus(status: WorkerStatus | undefined): Prisma.WorkerWhereInput {
  if (status === undefined) return { OR: LIVE_OR_PARKED };
  if (status === 'parked') return { status: 'exited', parkedAt: { not: null } };
  return status === 'exited' ? { status, parkedAt: null } : { status };
}
