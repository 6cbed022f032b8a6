import type { NamedScope } from '@berthage/access';
import { Problem, type Queries } from '@berthage/platform';
import { findProject, scopeOf } from '@berthage/projects';
import { findRunHandle } from './runs.store';

export type RunScope = NamedScope & { orgId: string; projectId: string };

/** What access to a run is decided by. It authorizes nothing itself, so pass it to `Access`. */
export async function scopeOfRun(db: Queries, runId: string): Promise<RunScope> {
  const name = `The run ${runId}`;
  const run = await findRunHandle(db, runId);
  const project = run && (await findProject(db, run.projectId));
  if (!run || project?.deletedAt !== null) throw Problem.notFound(name);
  return { ...scopeOf(project, name), projectId: run.projectId, environmentId: run.environmentId };
}
