import { type Queries, Statement } from '@berthage/platform';
import { addObservations, type NeedHistory, type Observation } from './need-history';
import { ASSUMED_BASE_MIB, boundOf } from './weigh-workflow';

export interface WorkflowKey {
  environmentId: string;
  workflow: string;
}

export interface News extends WorkflowKey {
  observations: Observation[];
}

/** The update changes nothing. It is there to lock and return a row that exists, as the insert does for a new one. */
const LOCK_NEEDS = new Statement<{ keys: string }, WorkflowKey & { history: string }>(
  'lock-needs',
  `
  INSERT INTO workflow_needs AS old (environment_id, workflow, history, bound_mib, updated_at)
  SELECT DISTINCT e.id, k.workflow, '{"samples":[]}', 0, now()
  FROM json_to_recordset(@keys::json) AS k("environmentId" text, workflow text) JOIN environments e ON e.id = k."environmentId"
  ORDER BY 1, 2
  ON CONFLICT (environment_id, workflow) DO UPDATE SET bound_mib = old.bound_mib
  RETURNING environment_id AS "environmentId", workflow, history`,
);

const SAVE_NEEDS = new Statement<{ needs: string }>(
  'save-needs',
  `
  UPDATE workflow_needs old SET history = n.history, bound_mib = least(n."boundMib", 2147483647), killed_at = n."killedAt", updated_at = now()
  FROM json_to_recordset(@needs::json) AS n("environmentId" text, workflow text, history text, "boundMib" bigint, "killedAt" timestamptz)
  WHERE old.environment_id = n."environmentId" AND old.workflow = n.workflow`,
);

export function keyOf({ environmentId, workflow }: WorkflowKey): string {
  return `${environmentId} ${workflow}`;
}

/** Adds the observations to their workflows' histories, and resolves with those by `keyOf`. */
export async function saveNews(tx: Queries, news: readonly News[]): Promise<Map<string, NeedHistory>> {
  const keys = news.map(({ environmentId, workflow }) => ({ environmentId, workflow }));
  const needs = (await LOCK_NEEDS.rows(tx, { keys: JSON.stringify(keys) })).map((row) => {
    const observations = news.flatMap((one) => (keyOf(one) === keyOf(row) ? one.observations : []));
    return { ...row, history: addObservations(JSON.parse(row.history) as NeedHistory, observations, Date.now()) };
  });
  const rows = needs.map(({ history, ...key }) => ({
    ...key,
    history: JSON.stringify(history),
    boundMib: boundOf(history),
    killedAt: history.kill && new Date(history.kill.at),
  }));
  await SAVE_NEEDS.execute(tx, { needs: JSON.stringify(rows) });
  return new Map(needs.map((need) => [keyOf(need), need.history]));
}

export async function deleteNeeds(tx: Queries, environmentId: string, workflow: string | undefined): Promise<void> {
  await tx.workflowNeed.deleteMany({ where: { environmentId, workflow } });
}

/**
 * Runs that state their own memory are left out. They are admitted by that figure, and must not set it for the others.
 */
export function findRunsToLearnFrom(db: Queries, ids: string[]): Promise<{ id: string; workflow: string }[]> {
  return db.run.findMany({ where: { id: { in: ids }, memoryMib: null }, select: { id: true, workflow: true } });
}

export interface OrdinaryWorker {
  artifactId: string;
  sizeMib: number;
  baseMib: number;
  canGrow: boolean;
  concurrency: number;
}

/**
 * Describes the environment's ordinary worker. The size and the code are the latest deployment's, and the rest is from
 * the latest worker, so there is an answer even at zero workers.
 */
const FIND_ORDINARY_WORKER = new Statement<{ environmentId: string }, OrdinaryWorker>(
  'find-ordinary-worker',
  `
  SELECT d.artifact_id AS "artifactId", (d.size->>'memoryMib')::int AS "sizeMib", e.concurrency,
    coalesce(w.base_mib, ${ASSUMED_BASE_MIB}) AS "baseMib",
    coalesce('grow' = ANY(w.features), false) AND EXISTS (
      SELECT FROM environment_size_settings s JOIN sizes ceiling ON ceiling.name = s.escalation_size
      WHERE s.environment_id = e.id AND ceiling.memory_mib > (d.size->>'memoryMib')::int) AS "canGrow"
  FROM environments e JOIN deployments d ON d.environment_id = e.id
  LEFT JOIN LATERAL (
    SELECT base_mib, features FROM workers WHERE environment_id = e.id AND ready_at IS NOT NULL ORDER BY id DESC LIMIT 1) w ON true
  WHERE e.id = @environmentId AND d.activated_at IS NOT NULL ORDER BY d.number DESC LIMIT 1`,
);

export function findOrdinaryWorker(db: Queries, environmentId: string): Promise<OrdinaryWorker | undefined> {
  return FIND_ORDINARY_WORKER.first(db, { environmentId });
}

export async function findHistories(db: Queries, environmentId: string): Promise<Map<string, NeedHistory>> {
  const rows = await db.workflowNeed.findMany({ where: { environmentId } });
  return new Map(rows.map(({ workflow, history }) => [workflow, JSON.parse(history) as NeedHistory]));
}

/** Whether something was learned of this workflow, or the deployed code has it. */
export async function isWorkflowKnown(db: Queries, environmentId: string, workflow: string): Promise<boolean> {
  if ((await db.workflowNeed.count({ where: { environmentId, workflow } })) > 0) return true;
  return (await db.deployment.count({ where: { environmentId, endedAt: null, workflows: { has: workflow } } })) > 0;
}
