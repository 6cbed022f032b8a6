import type { ResponseOf } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';

const MAX_NAMES = 1000;

/** It jumps through the index from one name to the next, so its cost grows with the workflows and not with their runs. */
const WORKFLOW_NAMES = new Statement<{ projectId: string }, { name: string }>(
  'workflow-names',
  `WITH RECURSIVE ran (name) AS (
     SELECT min(workflow) FROM runs WHERE project_id = @projectId
     UNION ALL
     SELECT (SELECT min(workflow) FROM runs WHERE project_id = @projectId AND workflow > ran.name)
     FROM ran WHERE ran.name IS NOT NULL
   )
   (SELECT name FROM ran WHERE name IS NOT NULL LIMIT ${MAX_NAMES + 1})
   UNION SELECT unnest(workflows) FROM deployments WHERE project_id = @projectId AND ended_at IS NULL
   ORDER BY name LIMIT ${MAX_NAMES + 1}`,
);

export async function listWorkflows(db: Queries, projectId: string): Promise<ResponseOf<'listWorkflows'>> {
  const rows = await WORKFLOW_NAMES.rows(db, { projectId });
  return { names: rows.slice(0, MAX_NAMES).map(({ name }) => name), isCapped: rows.length > MAX_NAMES };
}
