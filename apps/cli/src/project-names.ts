import type { Client } from '@berthage/client';

/** Gives `org/project` for a project's id, or the id itself if the caller cannot see that project. */
export type ProjectName = (projectId: string) => string;

/** Asks the server only if one of `projectIds` is set. The names only adorn an answer, so failing to get them fails nothing. */
export async function loadProjectNames(
  client: Client,
  projectIds: readonly (string | null)[],
  org?: string,
): Promise<ProjectName> {
  const projects = projectIds.some(Boolean) ? await client.all('listProjects', { query: { org } }).catch(() => []) : [];
  const names = new Map(projects.map((project) => [project.id, `${project.org}/${project.slug}`]));
  return (projectId) => names.get(projectId) ?? projectId;
}
