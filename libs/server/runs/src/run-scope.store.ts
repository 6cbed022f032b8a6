import type { NamedScope } from '@berthage/access';
import { type HotPath, Problem, Statement } from '@berthage/platform';

interface Owners {
  orgId: string;
  projectId: string;
  environmentId: string;
}

const FIND_OWNERS_OF_RUN = new Statement<{ runId: string }, Owners>(
  'find-owners-of-run',
  `SELECT p.org_id AS "orgId", r.project_id AS "projectId", r.environment_id AS "environmentId"
  FROM runs r, LATERAL (SELECT org_id FROM projects WHERE id = r.project_id AND deleted_at IS NULL LIMIT 1) p
  WHERE r.id = @runId`,
);

/** What access to a run is decided by. It authorizes nothing itself, so pass it to `Access`. */
export async function scopeOfRun(hotPath: HotPath, runId: string): Promise<NamedScope & Owners> {
  const name = `The run ${runId}`;
  const [owners] = await hotPath.run(FIND_OWNERS_OF_RUN, { runId });
  if (owners === undefined) throw Problem.notFound(name);
  return { name, ...owners };
}
