import type { Principal } from '@berthage/access';
import type { Prisma } from '@berthage/platform';

/** The projects that the principal may know to exist. An operator knows of all, but needs a role to look inside one. */
export function knownTo(principal: Principal): Prisma.ProjectWhereInput {
  if (principal.token) return { AND: [{ id: principal.token.projectId }] };
  return principal.user.operator ? {} : readableBy(principal);
}

/** The organizations and projects in which the principal may read everything. A token of one environment has none. */
export function readableIds(principal: Principal): { orgIds: string[]; projectIds: string[] } {
  if (principal.token) {
    const { projectId, environmentId, scopes } = principal.token;
    return { orgIds: [], projectIds: scopes.includes('read') && environmentId === null ? [projectId] : [] };
  }
  const grants = principal.grants.filter(({ isSuspended }) => !isSuspended);
  return {
    orgIds: grants.filter(({ projectId }) => projectId === null).map(({ orgId }) => orgId),
    projectIds: grants.flatMap(({ projectId }) => projectId ?? []),
  };
}

function readableBy(principal: Principal): Prisma.ProjectWhereInput {
  const { orgIds, projectIds } = readableIds(principal);
  // The ids are under OR, where a caller that adds its own filter on `id` cannot overwrite them.
  return { OR: [{ orgId: { in: orgIds } }, { id: { in: projectIds } }] };
}

/** The environments that the principal may read, narrowed by the filters that lists across projects share. */
export function environmentsReadableBy(
  principal: Principal,
  { org, project, environment }: { org?: string; project?: string; environment?: string },
): Prisma.EnvironmentWhereInput {
  const named = project?.startsWith('prj_') ? { id: project } : { slug: project };
  const own = principal.token?.scopes.includes('read') ? principal.token.environmentId : null;
  return {
    AND: own === null ? [] : [{ id: own }],
    name: environment,
    project: { ...(own === null && readableBy(principal)), ...named, org: { slug: org }, deletedAt: null },
  };
}

/**
 * Orders rows that are not deleted, newest first. Asked to order by the id alone, the database would walk the primary key
 * through every tenant's rows to find the caller's. No index has this order, so it finds the caller's first and sorts them.
 */
export const NEWEST_OF_ONES_OWN = [{ deletedAt: 'asc' as const }, { id: 'desc' as const }];
