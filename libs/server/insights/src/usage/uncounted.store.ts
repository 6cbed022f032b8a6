// The usage that the cursors have not yet counted. The roll-up adds it to the rollups, and a reader adds it to what it reads
// from them, so both see each attempt once and at once. Each part below is a WITH query that reads the parts before it.
//
// Attempts are found by their worker and ordinal, an index that claims need anyway. Each LATERAL has a LIMIT or an
// aggregate, which keeps it a lookup by key whatever the statistics say.

/** The most attempts of one worker that one statement counts. */
const MAX_ATTEMPTS = 20_000;

/** The columns of `usage_rollups` and `new_activity`. */
export const ACTIVITY_COLUMNS = `environment_id, hour, workflow, cpu_millis, slots,
  runs, attempts, killed_attempts, first_attempts, queue_ms, max_queue_ms, backlog_ms,
  run_ms, tool_ms, step_ms, cpu_measured_ms, cpu_ms, throttled_ms, peak_memory_mib, saved_worker_ms`;

/** The columns of `peak_rollups` and `new_peaks`. */
export const PEAK_COLUMNS = `environment_id, hour, workflow, runs_on_worker, killed, bucket_mib,
  attempts, runs, sum_mib, max_mib, base_mib, is_own`;

/** The columns of `worker_rollups` and `new_time`. */
export const TIME_COLUMNS = `environment_id, hour, size, org_id, project_id, org, project, environment,
  worker_ms, kills, empty_kills`;

/** The workers that have something left to count. A live worker's time is counted up to `@lagMs` ago. */
export const UNCOUNTED_WORKERS = `
  SELECT w.id, w.environment_id, p.org_id, w.project_id, o.slug AS org, p.slug AS project, e.name AS environment,
    e.max_replicas * e.concurrency AS slots, e.concurrency, w.size, w.ready_at, w.runs_at_exit,
    coalesce(w.exit->>'verdict' IN ('oom', 'oom_suspected'), false) AS killed,
    coalesce(c.counted_until, w.created_at) AS since,
    greatest(c.counted_until, w.created_at,
      coalesce(w.exited_at, (now() - @lagMs::float8 * interval '1 ms')::timestamptz(3))) AS until,
    coalesce(c.last_ordinal, 0) AS last_ordinal, c.open_ordinals,
    w.runs_at_exit IS NOT NULL AND NOT EXISTS (
      SELECT FROM attempts
      WHERE worker_id = w.id AND ordinal > coalesce(c.last_ordinal, 0) + ${MAX_ATTEMPTS} LIMIT 1 OFFSET 0) AS done
  FROM workers w
    LEFT JOIN usage_cursors c ON c.worker_id = w.id
    JOIN environments e ON e.id = w.environment_id
    JOIN projects p ON p.id = w.project_id
    JOIN organizations o ON o.id = p.org_id
  WHERE (w.exited_at IS NULL OR w.exited_at > (SELECT exited_until FROM usage_watermark)) AND c.done IS NOT TRUE`;

/** Each worker's attempts after its cursor, and those that were still open when the cursor passed them. */
const SEEN_ATTEMPTS = `
  SELECT a.*, w.environment_id, w.slots, w.concurrency, w.ready_at, coalesce((w.size->>'cpuMillis')::int, 0) AS cpu_millis
  FROM worker w, LATERAL (
    (SELECT * FROM attempts
     WHERE worker_id = w.id AND ordinal > w.last_ordinal AND ordinal <= w.last_ordinal + ${MAX_ATTEMPTS}
     ORDER BY ordinal LIMIT ${MAX_ATTEMPTS})
    UNION ALL
    SELECT still.* FROM unnest(w.open_ordinals) open,
      LATERAL (SELECT * FROM attempts WHERE worker_id = w.id AND ordinal = open LIMIT 1) still) a`;

/**
 * What a worker needed for the attempt `a`. Where the SDK measures each run, that is the run's own memory on top of the
 * worker's base, and otherwise the whole worker's peak. A kill is a lower bound for every run on a worker that does not
 * measure. On one that does, it is so only for a run that died alone, of a cause that more memory would cure.
 */
const NEED_OF_ATTEMPT = `
  SELECT is_own, is_lower_bound, CASE
      WHEN is_lower_bound THEN greatest(a.peak_memory_mib, limit_mib)
      WHEN a.own_memory_mib IS NOT NULL
        THEN greatest(1, least(a.peak_memory_mib, coalesce(a.base_memory_mib, 0)::bigint + a.own_memory_mib, 2147483647))::int
      WHEN NOT is_own THEN a.peak_memory_mib END AS need_mib
  FROM (
    SELECT a.own_memory_mib IS NOT NULL OR coalesce(bool_or('memory' = ANY(w.features)), false) AS is_own,
      coalesce(bool_or(NOT coalesce('memory' = ANY(w.features), false) OR a.runs_on_worker = 1
        AND coalesce(d.cause, '') NOT IN ('wide_run', 'leak')
        AND d.autopsy->'refusedRequest'->>'fitsNoSize' IS DISTINCT FROM 'true'), false) AS is_lower_bound,
      max((coalesce(w.grown_size, w.size)->>'memoryMib')::int) AS limit_mib
    FROM workers w LEFT JOIN incident_deaths d ON d.worker_id = w.id
    WHERE a.end_reason IN ('oom', 'oom_suspected') AND w.id = a.worker_id) kill`;

const ENDED_ATTEMPTS = `
  SELECT a.*, r.*, need.*, date_bin('1 hour', a.ended_at, 'epoch') AS hour,
    greatest(0, date_part('epoch', a.ended_at - a.started_at) * 1000) AS run_ms,
    a.end_reason IN ('oom', 'oom_suspected') AS killed
  FROM seen a, LATERAL (
    SELECT workflow, created_at, experiment_on IS NOT NULL AS is_experiment,
      attempt = a.number AND ended_at IS NOT NULL AS is_last, status = 'completed' AS is_completed
    FROM runs WHERE id = a.run_id LIMIT 1) r, LATERAL (${NEED_OF_ATTEMPT}) need
  WHERE a.ended_at IS NOT NULL`;

const NEW_ACTIVITY = `
  SELECT environment_id, hour, workflow, cpu_millis, slots,
    is_last::int AS runs, 1 AS attempts, killed::int AS killed_attempts, (number = 1)::int AS first_attempts,
    queue_ms, queue_ms AS max_queue_ms,
    least(queue_ms, greatest(0, date_part('epoch', started_at - ready_at) * 1000)) AS backlog_ms,
    -- Steps that ran side by side may add up to more than the attempt.
    run_ms, least(run_ms, tool_ms) AS tool_ms, least(run_ms - least(run_ms, tool_ms), step_ms) AS step_ms,
    CASE WHEN cpu_ms IS NULL THEN 0 ELSE run_ms END AS cpu_measured_ms, coalesce(cpu_ms, 0) AS cpu_ms,
    coalesce(throttled_ms, 0) AS throttled_ms, coalesce(need_mib, 0) AS peak_memory_mib,
    CASE WHEN number = 1 THEN 0 ELSE coalesce((
      SELECT greatest(0, date_part('epoch', a.queued_at - earlier.ended_at) * 1000) / a.concurrency FROM attempts earlier
      WHERE earlier.run_id = a.run_id AND earlier.number = a.number - 1 AND earlier.ended_in_wait), 0) END AS saved_worker_ms
  FROM ended a,
    LATERAL (
      -- More workers would not have shortened the time before the run's start, or behind a concurrency limit.
      SELECT CASE WHEN number = 1 THEN greatest(0, date_part('epoch', started_at - coalesce(queued_at, created_at)) * 1000)
        ELSE 0 END AS queue_ms
    ) queued,
    LATERAL (
      SELECT coalesce(sum(ms) FILTER (WHERE kind = 'tool'), 0) AS tool_ms,
        coalesce(sum(ms) FILTER (WHERE kind = 'step'), 0) AS step_ms
      FROM (
        SELECT kind,
          greatest(0, date_part('epoch', least(s.ended_at, a.ended_at) - greatest(s.started_at, a.started_at)) * 1000) AS ms
        FROM steps s WHERE s.run_id = a.run_id AND s.attempt = a.number) timed
    ) steps`;

/**
 * Each attempt adds its peak, but a run is counted only once: when it has ended, at the highest peak of its attempts.
 */
const PEAKS = `
  SELECT environment_id, hour, workflow, is_own, is_lower_bound, need_mib, base_memory_mib, runs_on_worker,
    1 AS attempts, (is_last AND number = 1)::int AS runs
  FROM ended WHERE NOT is_experiment
  UNION ALL
  SELECT environment_id, hour, workflow, highest.*, 0, 1
  FROM ended last, LATERAL (
    SELECT need.*, a.base_memory_mib, a.runs_on_worker
    FROM attempts a, LATERAL (${NEED_OF_ATTEMPT}) need
    WHERE a.run_id = last.run_id ORDER BY need.need_mib DESC NULLS LAST LIMIT 1) highest
  WHERE is_last AND number > 1 AND NOT is_experiment`;

/** Buckets are 1 MiB wide up to 64 MiB. From there each doubling has 32, so none is wider than 3.2% of its figure. */
const NEW_PEAKS = `
  SELECT environment_id, hour, workflow, greatest(runs_on_worker, 1) AS runs_on_worker, is_lower_bound AS killed,
    least(ceil(need_mib / width) * width, 2147483647)::int AS bucket_mib,
    attempts, runs, runs * need_mib::float8 AS sum_mib, need_mib AS max_mib, base_memory_mib AS base_mib, is_own
  FROM peak, LATERAL (SELECT 2 ^ greatest(0, length(ltrim(need_mib::bit(32)::text, '0')) - 6) AS width) bucket
  WHERE need_mib > 0`;

/** The parts of the worker `w`'s life. The time for which it was grown is taken from its own size, and given to the grown one. */
const SPANS_OF_WORKER = `
  SELECT w.size, w.since, w.until, 1 AS sign, w.done AND w.killed AS ends_in_kill
  UNION ALL
  SELECT part.size, greatest(w.since, g.created_at), least(w.until, g.ended_at), part.sign, false
  FROM growths g, LATERAL (VALUES (g.size, 1), (w.size, -1)) part(size, sign)
  WHERE g.worker_id = w.id AND g.status = 'applied' AND greatest(w.since, g.created_at) < least(w.until, g.ended_at)`;

/** A row for each hour of each span. The price is the catalogue's of the moment, if that entry still has the worker's figures. */
const NEW_TIME = `
  SELECT environment_id, hour, org_id, project_id, org, project, environment,
    coalesce((
      SELECT span.size || jsonb_build_object('priceMicrosPerHour', s.price_micros_per_hour) FROM sizes s
      WHERE span.size @> jsonb_build_object(
        'name', s.name, 'cpuMillis', s.cpu_millis, 'memoryMib', s.memory_mib, 'memoryRequestMib', s.memory_request_mib)
    ), span.size, 'null')::text AS size,
    span.sign * greatest(0,
      date_part('epoch', least(span.until, hour + interval '1 hour') - greatest(span.since, hour)) * 1000) AS worker_ms,
    (ends_in_kill AND hour = date_bin('1 hour', span.until, 'epoch'))::int AS kills,
    (ends_in_kill AND hour = date_bin('1 hour', span.until, 'epoch') AND runs_at_exit = 0)::int AS empty_kills
  FROM worker w, LATERAL (${SPANS_OF_WORKER}) span,
    generate_series(date_bin('1 hour', span.since, 'epoch'), span.until, '1 hour') hour`;

/** These WITH queries must follow one named `worker`, which holds some or all of `UNCOUNTED_WORKERS`. */
export const UNCOUNTED_USAGE = `
  seen AS MATERIALIZED (${SEEN_ATTEMPTS}),
  ended AS MATERIALIZED (${ENDED_ATTEMPTS}),
  new_activity AS (${NEW_ACTIVITY}),
  peak AS (${PEAKS}),
  new_peaks AS (${NEW_PEAKS}),
  new_time AS (${NEW_TIME})`;
