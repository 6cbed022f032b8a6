import { Prisma } from '@berthage/platform';

/** Of each worker, in one statement. */
const MAX_ATTEMPTS = 20_000;

/** The figures of `usage_rollups`, with how each is added up. */
export const ACTIVITY_FIGURES = {
  runs: 'sum',
  attempts: 'sum',
  killed_attempts: 'sum',
  first_attempts: 'sum',
  queue_ms: 'sum',
  max_queue_ms: 'max',
  backlog_ms: 'sum',
  run_ms: 'sum',
  tool_ms: 'sum',
  step_ms: 'sum',
  cpu_measured_ms: 'sum',
  cpu_ms: 'sum',
  throttled_ms: 'sum',
  peak_memory_mib: 'max',
} as const;
export const PEAK_FIGURES = { attempts: 'sum', runs: 'sum', sum_mib: 'sum', max_mib: 'max', base_mib: 'min' } as const;
export const TIME_FIGURES = { worker_ms: 'sum', kills: 'sum', empty_kills: 'sum' } as const;
export type Figures = Record<string, 'sum' | 'max' | 'min'>;

const ms = (from: string, to: string): Prisma.Sql =>
  Prisma.raw(`greatest(0, date_part('epoch', ${to} - ${from}) * 1000)`);
const hourOf = (time: string): Prisma.Sql => Prisma.raw(`date_bin('1 hour', ${time}, 'epoch')`);

/**
 * What the cursors have not yet counted, as `new_activity`, `new_peaks` and `new_time` in the shape of the rollups.
 * The roll-up adds it to them, and a reader adds it to what it reads, so both see each attempt once and at once.
 * A live worker's time is counted up to `lagMs` ago.
 *
 * Attempts are found by their worker and ordinal, an index that claims need anyway. Each LATERAL has a LIMIT or an
 * aggregate, which keeps it a lookup by key whatever the statistics say.
 */
export function uncounted(scope: Prisma.Sql, lagMs = 0): Prisma.Sql {
  return Prisma.sql`
    worker AS MATERIALIZED (
      SELECT * FROM (
        SELECT w.id, w.environment_id, p.org_id, w.project_id, o.slug AS org, p.slug AS project, e.name AS environment,
          e.max_replicas * e.concurrency AS slots, w.size, w.ready_at, w.runs_at_exit,
          coalesce(w.exit->>'verdict' IN ('oom', 'oom_suspected'), false) AS killed,
          coalesce(c.counted_until, w.created_at) AS since,
          greatest(c.counted_until, w.created_at, coalesce(w.exited_at, (now() - ${lagMs}::float8 * interval '1 ms')::timestamptz(3))) AS until,
          coalesce(c.last_ordinal, 0) AS last_ordinal, c.open_ordinals,
          w.runs_at_exit IS NOT NULL AND NOT EXISTS (
            SELECT FROM attempts WHERE worker_id = w.id AND ordinal > coalesce(c.last_ordinal, 0) + ${MAX_ATTEMPTS} LIMIT 1 OFFSET 0) AS done
        FROM workers w LEFT JOIN usage_cursors c ON c.worker_id = w.id
          JOIN environments e ON e.id = w.environment_id JOIN projects p ON p.id = w.project_id JOIN organizations o ON o.id = p.org_id
        WHERE (w.exited_at IS NULL OR w.exited_at > (SELECT exited_until FROM usage_watermark)) AND c.done IS NOT TRUE) named
      WHERE ${scope}
    ), seen AS MATERIALIZED (
      SELECT a.*, w.environment_id, w.slots, w.ready_at, coalesce((w.size->>'cpuMillis')::int, 0) AS cpu_millis
      FROM worker w, LATERAL (
        (SELECT * FROM attempts WHERE worker_id = w.id AND ordinal > w.last_ordinal AND ordinal <= w.last_ordinal + ${MAX_ATTEMPTS}
         ORDER BY ordinal LIMIT ${MAX_ATTEMPTS})
        UNION ALL
        SELECT still.* FROM unnest(w.open_ordinals) open, LATERAL (SELECT * FROM attempts WHERE worker_id = w.id AND ordinal = open LIMIT 1) still) a
    ), ended AS MATERIALIZED (
      SELECT a.*, r.*, ${hourOf('a.ended_at')} AS hour, ${ms('a.started_at', 'a.ended_at')} AS run_ms,
        a.end_reason IN ('oom', 'oom_suspected') AS killed
      FROM seen a, LATERAL (
        SELECT workflow, created_at, experiment_on IS NOT NULL AS is_experiment, attempt = a.number AND ended_at IS NOT NULL AS is_last,
          status = 'completed' AS is_completed
        FROM runs WHERE id = a.run_id LIMIT 1) r
      WHERE a.ended_at IS NOT NULL
    ), new_activity AS (
      SELECT environment_id, hour, workflow, cpu_millis, slots, is_last::int AS runs, 1 AS attempts, killed::int AS killed_attempts,
        (number = 1)::int AS first_attempts, queue_ms, queue_ms AS max_queue_ms,
        least(queue_ms, ${ms('ready_at', 'started_at')}) AS backlog_ms, run_ms,
        -- Steps that ran side by side may add up to more than the attempt.
        least(run_ms, tool_ms) AS tool_ms, least(run_ms - least(run_ms, tool_ms), step_ms) AS step_ms,
        CASE WHEN cpu_ms IS NULL THEN 0 ELSE run_ms END AS cpu_measured_ms, coalesce(cpu_ms, 0) AS cpu_ms,
        coalesce(throttled_ms, 0) AS throttled_ms, coalesce(peak_memory_mib, 0) AS peak_memory_mib
      FROM ended a,
        LATERAL (SELECT CASE WHEN number = 1 THEN ${ms('created_at', 'started_at')} ELSE 0 END AS queue_ms) queued,
        LATERAL (
          SELECT coalesce(sum(ms) FILTER (WHERE kind = 'tool'), 0) AS tool_ms, coalesce(sum(ms) FILTER (WHERE kind = 'step'), 0) AS step_ms
          FROM (SELECT kind, ${ms('greatest(s.started_at, a.started_at)', 'least(s.ended_at, a.ended_at)')} AS ms
                FROM steps s WHERE s.run_id = a.run_id AND s.attempt = a.number) timed) steps
    ), peak AS (
      -- Every attempt is evidence. A run is counted once, when it has ended, at the highest peak of its attempts.
      SELECT environment_id, hour, workflow, worker_id, killed, peak_memory_mib, base_memory_mib, runs_on_worker,
        1 AS attempts, (is_last AND number = 1)::int AS runs
      FROM ended WHERE NOT is_experiment
      UNION ALL
      SELECT environment_id, hour, workflow, highest.*, 0, 1 FROM ended a, LATERAL (
        SELECT worker_id, end_reason IN ('oom', 'oom_suspected'), peak_memory_mib, base_memory_mib, runs_on_worker
        FROM attempts WHERE run_id = a.run_id ORDER BY peak_memory_mib DESC NULLS LAST LIMIT 1) highest
      WHERE is_last AND number > 1 AND NOT is_experiment
    ), new_peaks AS (
      -- Buckets are 1 MiB wide up to 64 MiB. From there each doubling has 32, so none is wider than 3.2% of its figure.
      SELECT environment_id, hour, workflow, greatest(runs_on_worker, 1) AS runs_on_worker, killed,
        least(ceil(mib / width) * width, 2147483647)::int AS bucket_mib, attempts, runs, runs * mib::float8 AS sum_mib, mib AS max_mib,
        base_memory_mib AS base_mib
      FROM peak,
        -- A killed worker wanted at least its ceiling, whatever was sampled.
        LATERAL (SELECT greatest(peak_memory_mib,
          CASE WHEN killed THEN (SELECT (size->>'memoryMib')::int FROM workers WHERE id = worker_id) END) AS mib OFFSET 0) known,
        LATERAL (SELECT 2 ^ greatest(0, length(ltrim(mib::bit(32)::text, '0')) - 6) AS width) bucket
      WHERE mib > 0
    ), new_time AS (
      -- The price is the catalogue's of the moment, as long as the entry still has the worker's figures.
      SELECT environment_id, hour, org_id, project_id, org, project, environment,
        coalesce((SELECT w.size || jsonb_build_object('priceMicrosPerHour', s.price_micros_per_hour) FROM sizes s
          WHERE w.size @> jsonb_build_object('name', s.name, 'cpuMillis', s.cpu_millis, 'memoryMib', s.memory_mib,
            'memoryRequestMib', s.memory_request_mib)), w.size, 'null')::text AS size,
        ${ms('greatest(since, hour)', "least(until, hour + interval '1 hour')")} AS worker_ms,
        (done AND killed AND hour = ${hourOf('until')})::int AS kills,
        (done AND killed AND hour = ${hourOf('until')} AND runs_at_exit = 0)::int AS empty_kills
      FROM worker w, generate_series(${hourOf('since')}, until, '1 hour') hour
    )`;
}
