import { type Queries, Statement } from '@berthage/platform';
import { laneOf, type Placement } from '@berthage/workers';

const REMEMBER_SIZE = new Statement<{ runId: string }>(
  'remember-size',
  `
  INSERT INTO workflow_placements AS old (environment_id, workflow, size, expires_at)
  SELECT environment_id, workflow, size, now() + interval '7 days' FROM runs WHERE id = @runId AND size IS NOT NULL
  ON CONFLICT (environment_id, workflow) DO UPDATE SET size = excluded.size, expires_at = excluded.expires_at
  WHERE old.expires_at < now() OR (excluded.size->>'memoryMib')::int >= (old.size->>'memoryMib')::int`,
);

/** Later runs of the workflow start on this run's size. While a size is remembered, only a larger one replaces it. */
export async function rememberSize(db: Queries, runId: string): Promise<void> {
  await REMEMBER_SIZE.execute(db, { runId });
}

const SKIP_ESCALATION = new Statement<{ environmentId: string; lane: string }>(
  'skip-escalation',
  `
  UPDATE runs SET size = NULL, escalated = false
  WHERE environment_id = @environmentId AND status = 'queued' AND escalated AND run_lane(artifact_id, size, max_sharing) = @lane`,
);

/** Sends a lane's escalated runs back to the environment's own size. */
export async function skipEscalation(tx: Queries, environmentId: string, placement: Placement): Promise<void> {
  await SKIP_ESCALATION.execute(tx, { environmentId, lane: laneOf(placement) });
}

const SET_RUNS_APART = new Statement<{ runIds: string[] }>(
  'set-runs-apart',
  `
  UPDATE runs SET max_sharing = 1, own_sharing = 1 WHERE id = ANY(ARRAY(
    SELECT id FROM runs WHERE id = ANY(@runIds::text[]) AND status = 'queued' FOR NO KEY UPDATE SKIP LOCKED))`,
);

/** Gives each of these queued runs a side worker to itself. */
export async function setRunsApart(db: Queries, runIds: string[]): Promise<void> {
  await SET_RUNS_APART.execute(db, { runIds });
}

/** A run that has had no attempt and states no memory can be alone only because of what its workflow's other runs did. */
const BRING_RUNS_BACK = new Statement<{ environmentId: string; workflow: string | null }>(
  'bring-runs-back',
  `
  WITH forgotten AS (
    DELETE FROM workflow_placements WHERE environment_id = @environmentId AND workflow = coalesce(@workflow, workflow))
  UPDATE runs SET size = NULL, max_sharing = NULL, own_sharing = NULL, escalated = false
  WHERE environment_id = @environmentId AND status = 'queued' AND workflow = coalesce(@workflow, workflow)
    AND max_sharing = 1 AND attempt = 0 AND memory_mib IS NULL AND experiment_on IS NULL`,
);

/** Forgets the size of a workflow, or of all, and sends the runs that were to start alone back to the ordinary workers. */
export async function bringRunsBack(db: Queries, environmentId: string, workflow: string | null): Promise<void> {
  await BRING_RUNS_BACK.execute(db, { environmentId, workflow });
}
