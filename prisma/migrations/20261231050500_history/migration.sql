CREATE TABLE history_rollups (
  environment_id text NOT NULL,
  minute timestamptz(3) NOT NULL,
  completed integer NOT NULL DEFAULT 0,
  failed integer NOT NULL DEFAULT 0,
  cancelled integer NOT NULL DEFAULT 0,
  kills integer NOT NULL DEFAULT 0,
  measured_attempts integer NOT NULL DEFAULT 0,
  sum_mib double precision NOT NULL DEFAULT 0,
  peak_mib integer,
  CONSTRAINT history_rollups_pkey PRIMARY KEY (environment_id, minute)
);
CREATE INDEX history_rollups_minute_idx ON history_rollups (minute);

CREATE TABLE uncounted_ends (
  id bigserial NOT NULL,
  environment_id text NOT NULL,
  status run_status NOT NULL,
  ended_at timestamptz(3) NOT NULL,
  CONSTRAINT uncounted_ends_pkey PRIMARY KEY (id)
);

-- Earlier peaks and kills are known only by the hour, so they go to its first minute.
INSERT INTO history_rollups (environment_id, minute, kills, peak_mib)
SELECT environment_id, hour, sum(kills), max(peak_mib)
FROM (
  SELECT environment_id, hour, 0 AS kills, peak_memory_mib AS peak_mib FROM usage_rollups WHERE peak_memory_mib > 0
  UNION ALL
  SELECT environment_id, hour, kills, NULL FROM worker_rollups WHERE kills > 0) hourly
WHERE hour > now() - interval '31 days'
GROUP BY environment_id, hour;

--> batches
WITH batch AS (SELECT id, environment_id, status, ended_at FROM runs WHERE id > coalesce($1, '') ORDER BY id LIMIT 20000),
  -- The next roll-up counts a completed run whose last attempt it has not seen yet.
  left_to_roll_up AS MATERIALIZED (
    SELECT a.run_id
    FROM workers w LEFT JOIN usage_cursors c ON c.worker_id = w.id, LATERAL (
      SELECT run_id, end_reason FROM attempts WHERE worker_id = w.id AND ordinal > coalesce(c.last_ordinal, 0)
      UNION ALL
      SELECT run_id, end_reason FROM attempts WHERE worker_id = w.id AND ordinal = ANY(c.open_ordinals)) a
    WHERE (w.exited_at IS NULL OR w.exited_at > (SELECT exited_until FROM usage_watermark)) AND c.done IS NOT TRUE
      AND a.end_reason = 'finished'),
  counted AS (
    SELECT * FROM batch WHERE status IN ('failed', 'cancelled')
    UNION ALL
    SELECT * FROM batch WHERE status = 'completed' AND NOT EXISTS (SELECT FROM left_to_roll_up WHERE run_id = batch.id)),
  added AS (
    INSERT INTO history_rollups AS old (environment_id, minute, completed, failed, cancelled)
    SELECT environment_id, date_bin('1 min', ended_at, 'epoch'), count(*) FILTER (WHERE status = 'completed'),
      count(*) FILTER (WHERE status = 'failed'), count(*) FILTER (WHERE status = 'cancelled')
    FROM counted WHERE ended_at > now() - interval '31 days' GROUP BY 1, 2
    ON CONFLICT (environment_id, minute) DO UPDATE SET
      completed = old.completed + excluded.completed,
      failed = old.failed + excluded.failed,
      cancelled = old.cancelled + excluded.cancelled)
SELECT max(id) FROM batch;

--> step
-- Its trigger fires only for a run that fails or is cancelled.
CREATE OR REPLACE FUNCTION count_run_end() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.status = 'failed' THEN INSERT INTO event_counts (event, label) VALUES ('run_failed', coalesce(NEW.error_code, ''));
  ELSE INSERT INTO event_counts (event, label) VALUES ('run_ended', NEW.status);
  END IF;
  INSERT INTO uncounted_ends (environment_id, status, ended_at) VALUES (NEW.environment_id, NEW.status, coalesce(NEW.ended_at, now()));
  RETURN NULL;
END $$;
