import type { Description } from '@berthage/contracts';
import { type Queries, type Rows, Statement } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';

/** Every worker of the same code says the same, so only what differs is written. */
const SAVE_WORKFLOW_OPTIONS = new Statement<{
  environmentId: string;
  artifactId: string;
  isMeasured: boolean;
  workflows: string;
}>(
  'save-workflow-options',
  `
  WITH described AS (
    SELECT DISTINCT ON (name) * FROM json_to_recordset(@workflows::json) AS (name text, "memoryMib" int, "maxOpenSteps" int, concurrency json)
  ), dropped AS (
    DELETE FROM workflow_options
    WHERE environment_id = @environmentId AND artifact_id = @artifactId AND workflow NOT IN (SELECT name FROM described))
  INSERT INTO workflow_options AS old (environment_id, artifact_id, workflow, is_measured, memory_mib, max_open_steps, max_per_key, max_total)
  SELECT @environmentId, @artifactId, name, @isMeasured::boolean, "memoryMib", "maxOpenSteps",
    (concurrency->>'perKey')::int, (concurrency->>'total')::int
  FROM described ORDER BY name
  ON CONFLICT (environment_id, artifact_id, workflow) DO UPDATE
  SET is_measured = excluded.is_measured, memory_mib = excluded.memory_mib, max_open_steps = excluded.max_open_steps,
    max_per_key = excluded.max_per_key, max_total = excluded.max_total
  WHERE old IS DISTINCT FROM excluded`,
);

export async function saveWorkflowOptions(
  db: Queries,
  { environmentId, artifactId }: Pick<WorkerRecord, 'environmentId' | 'artifactId'>,
  { features, workflows }: Description,
): Promise<void> {
  await SAVE_WORKFLOW_OPTIONS.execute(db, {
    environmentId,
    artifactId: artifactId ?? '',
    isMeasured: features.includes('memory'),
    workflows: JSON.stringify(workflows),
  });
}

/** By workflow. Empty until a worker has described the code, which one on the 0.1.0 SDK never does. */
export async function findWorkflowOptions(
  db: Queries,
  environmentId: string,
  artifactId: string | null,
): Promise<Map<string, Rows.WorkflowOptions>> {
  const rows = await db.workflowOptions.findMany({ where: { environmentId, artifactId: artifactId ?? '' } });
  return new Map(rows.map((row) => [row.workflow, row]));
}
