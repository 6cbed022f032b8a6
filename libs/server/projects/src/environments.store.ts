import { type Principal, revokeAccessTo } from '@berthage/access';
import type { DrainGraces, EnvironmentSettings, NewEnvironment, Page, QueryOf } from '@berthage/contracts';
import { newestFirst, newId, Problem, type Queries, type Rows, toPage } from '@berthage/platform';
import type { ProjectRecord } from './projects.store';
import { environmentsReadableBy, NEWEST_OF_ONES_OWN } from './visibility.store';

export async function getEnvironment(db: Queries, project: ProjectRecord, name: string): Promise<Rows.Environment> {
  const environment = await db.environment.findFirst({ where: { projectId: project.id, name, deletedAt: null } });
  if (environment === null) throw Problem.notFound(`The environment ${name} of ${project.org}/${project.slug}`);
  return environment;
}

/** Lists the environments of all the projects that the principal may read. */
export async function listEnvironments(
  db: Queries,
  principal: Principal,
  query: QueryOf<'listAllEnvironments'>,
): Promise<Page<Rows.Environment>> {
  const where = {
    ...environmentsReadableBy(principal, query),
    deletedAt: null,
    createdAt: { gte: query.from, lt: query.to },
  };
  const rows = await db.environment.findMany({ ...newestFirst(query, where), orderBy: NEWEST_OF_ONES_OWN });
  return toPage(
    rows,
    query,
    ({ id }) => id,
    (row) => row,
  );
}

export function getDrainGraces(db: Queries, id: string): Promise<DrainGraces> {
  return db.environment.findUniqueOrThrow({ where: { id }, select: { drainGraceMs: true, unsafeDrainGraceMs: true } });
}

export async function insertEnvironment(
  tx: Queries,
  projectId: string,
  { legacyResources, ...fields }: NewEnvironment,
): Promise<void> {
  const legacy = { legacyCpuMillis: legacyResources?.cpuMillis, legacyMemoryMib: legacyResources?.memoryMib };
  await tx.environment.create({ data: { id: newId('env'), projectId, ...fields, ...legacy } });
}

export async function saveEnvironmentSettings(tx: Queries, id: string, settings: EnvironmentSettings): Promise<void> {
  await tx.environment.update({ where: { id }, data: settings });
}

export async function markEnvironmentDeleted(tx: Queries, id: string): Promise<void> {
  const { project } = await tx.environment.update({
    where: { id },
    data: { deletedAt: new Date() },
    select: { project: true },
  });
  await revokeAccessTo(tx, { orgId: project.orgId, projectId: project.id, environmentId: id });
}
