import { type HotPath, type NoParameters, type Queries, Statement } from '@berthage/platform';

// Each arm is served by an index. An exit counts for 35 s, which outlasts the longest back-off of its replacement.
const UNSETTLED_ENVIRONMENTS = new Statement<NoParameters, { id: string }>(
  'unsettled-environments',
  `SELECT environment_id AS id FROM deployments
     WHERE ended_at IS NULL AND (status = 'rolling_out' OR held_back_since IS NOT NULL)
   UNION SELECT environment_id FROM workers
     WHERE exited_at IS NULL
       AND (status <> 'ready' OR role = 'side' OR crowded_since IS NOT NULL OR hosting = 'serverless')
   UNION SELECT environment_id FROM workers
     WHERE exited_at > now() - interval '35 s' AND exit->>'verdict' <> 'planned'
   UNION SELECT environment_id FROM runs
     WHERE worker_id IS NOT NULL AND ended_at IS NOT NULL`,
);

/** Environments in which something is under way, or has just ended. */
export async function unsettledEnvironments(db: Queries): Promise<string[]> {
  return (await UNSETTLED_ENVIRONMENTS.rows(db, {})).map(({ id }) => id);
}

const OFF_MINIMUM_ENVIRONMENTS = new Statement<NoParameters, { id: string }>(
  'off-minimum-environments',
  `SELECT coalesce(wanted.environment_id, live.environment_id) AS id
   FROM (
     SELECT d.id, d.environment_id, e.min_replicas
     FROM deployments d
     JOIN environments e ON e.id = d.environment_id
     JOIN projects p ON p.id = e.project_id
     JOIN organizations o ON o.id = p.org_id
     WHERE d.ended_at IS NULL AND d.status = 'active' AND e.min_replicas > 0 AND o.suspended_at IS NULL
   ) wanted
   FULL JOIN (
     SELECT deployment_id, environment_id, count(*) FROM workers
     WHERE (exited_at IS NULL OR parked_at IS NOT NULL) AND deployment_id IS NOT NULL
     GROUP BY deployment_id, environment_id
   ) live ON live.deployment_id = wanted.id
   WHERE coalesce(live.count, 0) IS DISTINCT FROM wanted.min_replicas`,
);

/** Environments whose workers are not simply their minimum, all of the active deployment. It reads every running environment. */
export async function offMinimumEnvironments(db: Queries): Promise<string[]> {
  return (await OFF_MINIMUM_ENVIRONMENTS.rows(db, {})).map(({ id }) => id);
}

export interface Watched {
  hasLiveWorkers: boolean;
  hasParkedWorkers: boolean;
  hasOverdueRuns: boolean;
  hasHeldRuns: boolean;
  hasWaitingFixes: boolean;
}

/** Says which of the deadline checks have anything to look at. It reads one entry of each of five indexes. */
export const FIND_WATCHED = new Statement<NoParameters, Watched>(
  'find-watched',
  `SELECT EXISTS (SELECT FROM workers WHERE exited_at IS NULL) AS "hasLiveWorkers",
     EXISTS (SELECT FROM workers WHERE parked_at IS NOT NULL) AS "hasParkedWorkers",
     ((SELECT deadline_at FROM runs WHERE ended_at IS NULL ORDER BY deadline_at LIMIT 1) < now()) IS TRUE AS "hasOverdueRuns",
     (SELECT true FROM runs WHERE status = 'held' ORDER BY waiting_since LIMIT 1) IS TRUE AS "hasHeldRuns",
     EXISTS (SELECT FROM incident_fixes WHERE is_waiting) AS "hasWaitingFixes"`,
);

const PARKED_ENVIRONMENTS_WITH_RUNS = new Statement<NoParameters, { id: string }>(
  'parked-environments-with-runs',
  `SELECT parked.environment_id AS id
   FROM (SELECT DISTINCT environment_id FROM workers WHERE parked_at IS NOT NULL) parked,
     LATERAL (SELECT FROM runs WHERE environment_id = parked.environment_id AND status = 'queued' LIMIT 1) queued`,
);

export async function parkedEnvironmentsWithRuns(hotPath: HotPath): Promise<string[]> {
  return (await hotPath.run(PARKED_ENVIRONMENTS_WITH_RUNS, {})).map(({ id }) => id);
}
