import type { Principal } from '@berthage/access';
import type { Page, QueryOf } from '@berthage/contracts';
import { type EnvironmentState, targetOf } from '@berthage/deployments';
import { newestFirst, Prisma, type Queries, type Rows, Statement, toPage } from '@berthage/platform';
import { environmentsReadableBy, NEWEST_OF_ONES_OWN } from '@berthage/projects';
import { findLatestLeak } from '@berthage/recovery';
import type { Span } from '../usage/window';
import type { WorkerFacts } from './evidence';

/** Lists the environments that the principal may read and that have a current deployment. */
export async function listDeployedEnvironments(
  db: Queries,
  principal: Principal,
  query: QueryOf<'listAdvice'>,
): Promise<Page<Rows.Environment>> {
  const readable = environmentsReadableBy(principal, query);
  const where = { ...readable, deletedAt: null, deployments: { some: { endedAt: null } } };
  const rows = await db.environment.findMany({ ...newestFirst(query, where), orderBy: NEWEST_OF_ONES_OWN });
  return toPage(
    rows,
    query,
    ({ id }) => id,
    (row) => row,
  );
}

const LATEST_KILL = new Statement<
  { environmentId: string; artifactId: string; memoryMib: number; from: Date; to: Date },
  NonNullable<WorkerFacts['kill']>
>(
  'latest-kill',
  `SELECT cause /* not null */, autopsy FROM incidents i
   WHERE environment_id = @environmentId AND cause IS NOT NULL AND created_at >= @from AND created_at < @to AND EXISTS (
     SELECT FROM incident_deaths d JOIN workers w ON w.id = d.worker_id
     WHERE d.incident_id = i.id AND w.artifact_id = @artifactId AND (d.size->>'memoryMib')::int >= @memoryMib::int)
   ORDER BY id DESC LIMIT 1`,
);

/**
 * Only the kills and leaks of the present code count. Those of earlier code have either been mended, or will show
 * again.
 */
export async function findWorkerFacts(db: Queries, environment: EnvironmentState, span: Span): Promise<WorkerFacts> {
  const environmentId = environment.id;
  const latest = await db.worker.findFirst({
    where: { environmentId, readyAt: { not: null }, placement: { equals: Prisma.AnyNull } },
    orderBy: { id: 'desc' },
    select: { features: true },
  });
  const features = latest?.features ?? [];
  const deployment = targetOf(environment) ?? environment.stopped;
  if (deployment === null || !features.includes('memory')) return { features };

  const { artifactId, size } = deployment;
  return {
    features,
    kill: await LATEST_KILL.first(db, { environmentId, artifactId, memoryMib: size.memoryMib, ...span }),
    leak: await findLatestLeak(db, { environmentId, artifactId }, span.from),
  };
}
