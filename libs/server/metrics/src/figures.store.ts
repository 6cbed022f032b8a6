import { type NoParameters, type Queries, Statement } from '@berthage/platform';

/** A project that needs this share of its quota, in either resource, is near it. */
const NEAR_QUOTA = 0.9;

type Counts = Partial<Record<string, number>>;

export interface Figures {
  /** By event, then by label. */
  events: Partial<
    Record<
      | 'run_ended'
      | 'run_failed'
      | 'worker_exited'
      | 'memory_kill'
      | 'leak_found'
      | 'worker_resized'
      | 'growth_refused'
      | 'rollout_ended',
      Counts
    >
  >;
  runs: Counts;
  oldestQueuedSeconds: number;
  workers: Counts;
  rollouts: { count: number; oldestSeconds: number };
  quota: Record<'projects' | 'near' | 'cpuMillis' | 'memoryMib' | 'usedCpuMillis' | 'usedMemoryMib', number>;
  databaseBytes: number;
}

const EVENTS = `
  SELECT coalesce(json_object_agg(event, labels), '{}') FROM (
    SELECT event, json_object_agg(label, total) AS labels
    FROM (SELECT event, label, sum(count) AS total FROM event_counts GROUP BY event, label) totals
    GROUP BY event) events`;

const WORKERS = `
  SELECT coalesce(json_object_agg(status, count), '{}') FROM (
    SELECT status::text, count(*) FROM workers WHERE exited_at IS NULL GROUP BY 1
    UNION ALL
    SELECT 'parked', count(*) FROM workers WHERE parked_at IS NOT NULL AND status = 'exited') totals`;

const ROLLOUTS = `
  SELECT json_build_object('count', count(*), 'oldestSeconds', greatest(0, date_part('epoch', now() - min(created_at))))
  FROM deployments WHERE ended_at IS NULL AND status = 'rolling_out'`;

/** A running environment needs room for its most workers and one more, and for whatever it has reserved beyond that one. */
const QUOTA = `
  WITH part AS (
    SELECT environment_id, cpu * (max_replicas + 1) AS cpu, memory * (max_replicas + 1) AS memory
    FROM running JOIN environments ON id = environment_id
    UNION ALL
    SELECT environment_id, greatest(cpu_millis - cpu, 0), greatest(memory_mib - memory, 0)
    FROM reservations JOIN running USING (environment_id)
  ), need AS (
    SELECT e.project_id, sum(part.cpu) AS cpu, sum(part.memory) AS memory
    FROM part JOIN environments e ON e.id = part.environment_id AND e.deleted_at IS NULL
    GROUP BY e.project_id
  ), quota AS (
    SELECT need.cpu, coalesce(p.quota_cpu_millis, plan.cpu_millis) AS cpu_limit,
      need.memory, coalesce(p.quota_memory_mib, plan.memory_mib) AS memory_limit
    FROM projects p
      JOIN organizations o ON o.id = p.org_id
      JOIN plans plan ON plan.name = o.plan_name
      LEFT JOIN need ON need.project_id = p.id
    WHERE p.deleted_at IS NULL
  )
  SELECT json_build_object(
    'projects', count(*),
    'near', count(*) FILTER (WHERE cpu >= ${NEAR_QUOTA}::float8 * cpu_limit OR memory >= ${NEAR_QUOTA}::float8 * memory_limit),
    'cpuMillis', coalesce(sum(cpu_limit), 0), 'memoryMib', coalesce(sum(memory_limit), 0),
    'usedCpuMillis', coalesce(sum(cpu), 0), 'usedMemoryMib', coalesce(sum(memory), 0))
  FROM quota`;

const MAX_COUNTED_WAITING = 10_000;

/** Runs may wait for months at no cost, so a large number of them is taken from the size that PostgreSQL last noted for their index. */
const WAITING_RUNS = `
  SELECT CASE WHEN count(*) <= ${MAX_COUNTED_WAITING} THEN count(*)
    ELSE greatest(count(*), (SELECT reltuples::bigint FROM pg_class WHERE oid = 'runs_waiting_by_environment'::regclass)) END
  FROM (SELECT FROM runs WHERE status = 'waiting' ORDER BY environment_id LIMIT ${MAX_COUNTED_WAITING + 1}) head`;

/** Each condition is that of a partial index which holds no waiting run. */
const RUNS = `
  SELECT json_build_object(
    'queued', (SELECT coalesce(sum(count), 0) FROM queued),
    'limited', (SELECT count(*) FROM runs WHERE status = 'limited' AND limit_stage IS NOT NULL),
    'running', (SELECT count(*) FROM runs WHERE status = 'running' AND worker_id IS NOT NULL),
    'held', (SELECT count(*) FROM runs WHERE status = 'held'),
    'waiting', (${WAITING_RUNS}))`;

const LOAD_FIGURES = new Statement<NoParameters, Figures>(
  'load-metrics-figures',
  `WITH queued AS (
     SELECT environment_id, count(*), min(waiting_since) AS since
     FROM runs WHERE status = 'queued' GROUP BY environment_id
   ), running AS (
     SELECT environment_id, max((size->>'cpuMillis')::float8) AS cpu, max((size->>'memoryMib')::float8) AS memory
     FROM deployments WHERE ended_at IS NULL GROUP BY environment_id
   )
   SELECT (${EVENTS}) AS events, (${WORKERS}) AS workers, (${ROLLOUTS}) AS rollouts, (${QUOTA}) AS quota,
     (${RUNS}) AS runs,
     -- Runs of a stopped environment wait because their owner wants them to.
     (SELECT greatest(0, date_part('epoch', now() - min(since))) FROM queued
      WHERE environment_id IN (SELECT environment_id FROM running)) AS "oldestQueuedSeconds",
     pg_database_size(current_database())::float8 AS "databaseBytes"`,
);

/** One snapshot. It reads only what is unfinished or live, through the partial indexes, so history costs it nothing. */
export function loadFigures(db: Queries): Promise<Figures> {
  return LOAD_FIGURES.one(db, {});
}
