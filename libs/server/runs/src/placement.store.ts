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
