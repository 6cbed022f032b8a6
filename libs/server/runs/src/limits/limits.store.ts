import { type HotPath, type NoParameters, type Queries, Statement } from '@berthage/platform';
import type { LimitedWorkflow } from '../lifecycle/limit.store';

/**
 * New code's workers take runs before its rollout ends, so its limits count from the moment that one has described it.
 * There is no row for a stopped environment, which keeps the limits that it had.
 */
const CURRENT_CODE = `
  SELECT '' AS artifact_id FROM environments WHERE id = @environmentId AND hosting <> 'managed'
  UNION ALL (
    SELECT artifact_id FROM deployments d WHERE environment_id = @environmentId AND ended_at IS NULL
      AND (status = 'active' OR EXISTS (SELECT FROM workflow_options WHERE environment_id = d.environment_id AND artifact_id = d.artifact_id))
    ORDER BY number DESC LIMIT 1)`;

const COPY_LIMITS = new Statement<{ environmentId: string }, { workflow: string }>(
  'copy-limits',
  `
  WITH code AS (${CURRENT_CODE}), stated AS (
    SELECT workflow, max_per_key, max_total FROM workflow_options JOIN code USING (artifact_id)
    WHERE environment_id = @environmentId AND (max_per_key IS NOT NULL OR max_total IS NOT NULL)
  ), removed AS (
    DELETE FROM concurrency_limits
    WHERE environment_id = @environmentId AND EXISTS (SELECT FROM code) AND workflow NOT IN (SELECT workflow FROM stated)
    RETURNING workflow
  ), written AS (
    INSERT INTO concurrency_limits AS old (environment_id, workflow, per_key, total)
    SELECT @environmentId, workflow, max_per_key, max_total FROM stated ORDER BY workflow
    ON CONFLICT (environment_id, workflow) DO UPDATE SET per_key = excluded.per_key, total = excluded.total
    WHERE old IS DISTINCT FROM excluded
    RETURNING workflow)
  SELECT workflow FROM removed UNION ALL SELECT workflow FROM written ORDER BY 1`,
);

/** Puts the limits of the environment's present code in force, and returns the workflows whose limits that changed. */
export async function copyLimitsFromCode(tx: Queries, environmentId: string): Promise<string[]> {
  return (await COPY_LIMITS.rows(tx, { environmentId })).map(({ workflow }) => workflow);
}

const WORKFLOWS_TO_CHECK = new Statement<NoParameters, LimitedWorkflow>(
  'workflows-to-check',
  'SELECT DISTINCT environment_id AS "environmentId", workflow FROM limit_checks',
);

export function workflowsToCheck(hotPath: HotPath): Promise<LimitedWorkflow[]> {
  return hotPath.run(WORKFLOWS_TO_CHECK, {});
}
