import { type Principal, revokeAccessTo } from '@berthage/access';
import type { Page, Project, QueryOf, Resources } from '@berthage/contracts';
import { newestFirst, newId, type Queries, type Rows, Statement, toPage } from '@berthage/platform';
import { knownTo, NEWEST_OF_ONES_OWN } from './visibility.store';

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

/** Selects `ProjectRecord`s. A statement adds its own WHERE, in which the project is `p`. */
export const PROJECT_RECORDS = `
  SELECT p.id, p.org_id AS "orgId", o.slug AS org, p.slug, p.created_at AS "createdAt", p.deleted_at AS "deletedAt",
    json_build_object('cpuMillis', coalesce(p.quota_cpu_millis, l.cpu_millis),
                      'memoryMib', coalesce(p.quota_memory_mib, l.memory_mib)) AS quota,
    p.quota_cpu_millis IS NOT NULL AS "quotaIsOverridden", o.suspended_at IS NOT NULL AS "isSuspended"
  FROM projects p JOIN organizations o ON o.id = p.org_id JOIN plans l ON l.name = o.plan_name`;

const FIND_PROJECT = new Statement<{ id: string }, ProjectRecord>(
  'find-project',
  `${PROJECT_RECORDS} WHERE p.id = @id`,
  { staysPrepared: true },
);

const LOCK_PROJECT = new Statement<{ id: string }>(
  'lock-project',
  'SELECT FROM projects WHERE id = @id FOR NO KEY UPDATE',
  { staysPrepared: true },
);

export async function listProjects(
  db: Queries,
  principal: Principal,
  query: QueryOf<'listProjects'>,
): Promise<Page<Project>> {
  const page = newestFirst(query, {
    ...knownTo(principal),
    deletedAt: null,
    slug: query.slug,
    org: { slug: query.org },
    createdAt: { gte: query.from, lt: query.to },
  });
  const rows = await db.project.findMany({
    ...page,
    orderBy: principal.user?.operator ? page.orderBy : NEWEST_OF_ONES_OWN,
    include: { org: { include: { plan: true } } },
  });
  return toPage(
    rows,
    query,
    ({ id }) => id,
    ({ org, quotaCpuMillis, quotaMemoryMib, ...row }) => {
      const quota = {
        cpuMillis: quotaCpuMillis ?? org.plan.cpuMillis,
        memoryMib: quotaMemoryMib ?? org.plan.memoryMib,
      };
      return toProject({ ...row, org: org.slug, quota });
    },
  );
}

export function countProjects(db: Queries, orgId: string): Promise<number> {
  return db.project.count({ where: { orgId, deletedAt: null } });
}

export async function isSlugTaken(db: Queries, orgId: string, slug: string): Promise<boolean> {
  return (await db.project.count({ where: { orgId, slug, deletedAt: null } })) > 0;
}

export async function isProjectOf(db: Queries, orgId: string, id: string): Promise<boolean> {
  return (await db.project.count({ where: { id, orgId, deletedAt: null } })) > 0;
}

/** Those of the ids whose projects retention has not yet removed. */
export async function findExistingProjectIds(db: Queries, ids: string[]): Promise<string[]> {
  return (await db.project.findMany({ where: { id: { in: ids } }, select: { id: true } })).map(({ id }) => id);
}

/** Finds deleted projects too, whose workers still have to be stopped. */
export function findProject(db: Queries, id: string): Promise<ProjectRecord | undefined> {
  return FIND_PROJECT.first(db, { id });
}

/** The one lock under which a project's sizes, deployments, replicas and workers change. It lasts until the commit. */
export async function lockProject(tx: Queries, id: string): Promise<ProjectRecord | undefined> {
  await LOCK_PROJECT.execute(tx, { id });
  return findProject(tx, id);
}

export function insertProject(tx: Queries, orgId: string, slug: string): Promise<Rows.Project> {
  return tx.project.create({ data: { id: newId('prj'), orgId, slug } });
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

export function toProject({ id, org, slug, quota, createdAt }: Pick<ProjectRecord, keyof Project>): Project {
  return { id, org, slug, quota, createdAt: createdAt.toISOString() };
}
