import { revokeAccessTo } from '@berthage/access';
import type { EnvironmentSettings, NewEnvironment, Resources } from '@berthage/contracts';
import { newId, type Prisma, Problem, type Queries, type Rows } from '@berthage/platform';

export interface ProjectRecord {
  id: string;
  orgId: string;
  org: string;
  slug: string;
  quota: Resources;
  quotaIsOverridden: boolean;
  isSuspended: boolean;
  createdAt: Date;
  deletedAt: Date | null;
}

export async function findProjects(
  db: Queries,
  where: Prisma.ProjectWhereInput,
  page: object = {},
): Promise<ProjectRecord[]> {
  const rows = await db.project.findMany({ ...page, where, include: { org: { include: { plan: true } } } });
  return rows.map(({ org, quotaCpuMillis, quotaMemoryMib, ...row }) => ({
    ...row,
    org: org.slug,
    quota: { cpuMillis: quotaCpuMillis ?? org.plan.cpuMillis, memoryMib: quotaMemoryMib ?? org.plan.memoryMib },
    quotaIsOverridden: quotaCpuMillis !== null,
    isSuspended: org.suspendedAt !== null,
  }));
}

export const PROJECT_RECORDS = `
  SELECT p.id, p.org_id AS "orgId", o.slug AS org, p.slug, p.created_at AS "createdAt", p.deleted_at AS "deletedAt",
    json_build_object('cpuMillis', coalesce(p.quota_cpu_millis, l.cpu_millis),
                      'memoryMib', coalesce(p.quota_memory_mib, l.memory_mib)) AS quota,
    p.quota_cpu_millis IS NOT NULL AS "quotaIsOverridden", o.suspended_at IS NOT NULL AS "isSuspended"
  FROM projects p JOIN organizations o ON o.id = p.org_id JOIN plans l ON l.name = o.plan_name`;

/** Finds deleted projects too, whose workers still have to be stopped. */
export async function findProject(db: Queries, id: string): Promise<ProjectRecord | undefined> {
  return (await db.$queryRawUnsafe<ProjectRecord[]>(`${PROJECT_RECORDS} WHERE p.id = $1`, id))[0];
}

/** The one lock under which a project's sizes, deployments, replicas and workers change. It lasts until the commit. */
export async function lockProject(tx: Queries, id: string): Promise<ProjectRecord | undefined> {
  await tx.$executeRaw`SELECT FROM projects WHERE id = ${id} FOR NO KEY UPDATE`;
  return findProject(tx, id);
}

export async function saveQuotaOverride(tx: Queries, id: string, quota: Resources | null): Promise<void> {
  await tx.project.update({
    where: { id },
    data: { quotaCpuMillis: quota?.cpuMillis ?? null, quotaMemoryMib: quota?.memoryMib ?? null },
  });
}

export async function markProjectDeleted(tx: Queries, id: string): Promise<void> {
  const { orgId } = await tx.project.update({ where: { id }, data: { deletedAt: new Date() } });
  await revokeAccessTo(tx, { orgId, projectId: id });
}

export async function getEnvironment(db: Queries, project: ProjectRecord, name: string): Promise<Rows.Environment> {
  const environment = await db.environment.findFirst({ where: { projectId: project.id, name, deletedAt: null } });
  if (environment === null) throw Problem.notFound(`The environment ${name} of ${project.org}/${project.slug}`);
  return environment;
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
