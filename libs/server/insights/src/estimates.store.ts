import type { WorkerMix } from '@berthage/capacity';
import type { Resources } from '@berthage/contracts';
import { type NoParameters, type Queries, Statement } from '@berthage/platform';

const RUNNING_WORKER_MIX = new Statement<NoParameters, WorkerMix>(
  'running-worker-mix',
  `WITH running AS (
     SELECT DISTINCT ON (e.id) d.size - 'label' - 'priceMicrosPerHour' AS size, e.max_replicas
     FROM deployments d
       JOIN environments e ON e.id = d.environment_id
       JOIN projects p ON p.id = e.project_id
     WHERE d.ended_at IS NULL AND e.deleted_at IS NULL AND p.deleted_at IS NULL
     ORDER BY e.id, (d.size->>'memoryMib')::int DESC, d.number DESC
   )
   SELECT size, sum(max_replicas)::int AS count, count(*)::int AS rollouts
   FROM running GROUP BY size ORDER BY (size->>'memoryMib')::int, size`,
);

/**
 * The workers of all running environments, each at its max replicas. During a rollout, an environment counts at the
 * size with more memory.
 */
export function runningEnvironments(db: Queries): Promise<WorkerMix[]> {
  return RUNNING_WORKER_MIX.rows(db, {});
}

const QUOTA_OF_ALL_PROJECTS = new Statement<NoParameters, Resources>(
  'quota-of-all-projects',
  `SELECT coalesce(sum(coalesce(p.quota_cpu_millis, plan.cpu_millis)), 0)::float8 AS "cpuMillis",
     coalesce(sum(coalesce(p.quota_memory_mib, plan.memory_mib)), 0)::float8 AS "memoryMib"
   FROM projects p
     JOIN organizations o ON o.id = p.org_id
     JOIN plans plan ON plan.name = o.plan_name
   WHERE p.deleted_at IS NULL`,
);

export function quotaOfAllProjects(db: Queries): Promise<Resources> {
  return QUOTA_OF_ALL_PROJECTS.one(db, {});
}
