import type { Queries, Rows } from '@berthage/platform';

/** In the order of their ids, which is the order in which they are locked. */
export function liveProjectsOf(db: Queries, orgId: string): Promise<Rows.Project[]> {
  return db.project.findMany({ where: { orgId, deletedAt: null }, orderBy: { id: 'asc' } });
}

export function liveEnvironmentsOf(db: Queries, projectId: string): Promise<Rows.Environment[]> {
  return db.environment.findMany({ where: { projectId, deletedAt: null } });
}
