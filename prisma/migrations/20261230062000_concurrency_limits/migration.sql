ALTER TYPE run_status ADD VALUE 'limited';
CREATE TYPE limit_stage AS ENUM ('key', 'total', 'placed');

ALTER TABLE workflow_options ADD COLUMN max_per_key integer, ADD COLUMN max_total integer;

CREATE TABLE limit_checks (
  id bigserial NOT NULL,
  environment_id text NOT NULL,
  workflow text NOT NULL,
  key text NOT NULL,
  CONSTRAINT limit_checks_pkey PRIMARY KEY (environment_id, workflow, id)
);

--> step
CREATE TABLE concurrency_limits (
  environment_id text NOT NULL,
  workflow text NOT NULL,
  per_key integer,
  total integer,
  CONSTRAINT concurrency_limits_pkey PRIMARY KEY (environment_id, workflow),
  CONSTRAINT concurrency_limits_environment_id_fkey FOREIGN KEY (environment_id) REFERENCES environments (id) ON DELETE CASCADE ON UPDATE CASCADE
);

--> step
ALTER TABLE runs ADD COLUMN limit_stage limit_stage;

CREATE OR REPLACE FUNCTION check_run_move() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF OLD.status = 'queued' AND NEW.status = 'running' THEN
    -- Only a claim begins an attempt or gives a run to a worker, so no two workers ever hold the same attempt.
    IF NEW.attempt = OLD.attempt + 1 THEN RETURN NULL; END IF;
  ELSIF NEW.attempt = OLD.attempt AND (NEW.worker_id IS NULL OR NEW.worker_id = OLD.worker_id) THEN
    IF NEW.status = OLD.status
      OR (OLD.status = 'running' AND NEW.status IN ('queued', 'waiting', 'held', 'completed', 'failed', 'cancelled'))
      OR (OLD.status IN ('queued', 'limited', 'waiting', 'held') AND NEW.status IN ('queued', 'limited', 'failed', 'cancelled'))
      OR (OLD.status IN ('queued', 'limited') AND NEW.status = 'held' AND OLD.retry_of IS NOT NULL AND OLD.attempt = 0)
    THEN RETURN NULL; END IF;
  END IF;
  RAISE check_violation USING CONSTRAINT = 'runs_move', MESSAGE = format(
    '%s cannot move from %s (attempt %s, worker %s) to %s (attempt %s, worker %s)', OLD.id,
    OLD.status, OLD.attempt, coalesce(OLD.worker_id, 'none'), NEW.status, NEW.attempt, coalesce(NEW.worker_id, 'none'));
END $$;

-- However a run comes to wait for a place or gives one up, the note to look at its key is committed with that change.
CREATE FUNCTION note_limit_check() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO limit_checks (environment_id, workflow, key) VALUES (NEW.environment_id, NEW.workflow, coalesce(NEW.concurrency_key, ''));
  RETURN NULL;
END $$;

CREATE TRIGGER limited_run_arrived AFTER INSERT ON runs FOR EACH ROW
WHEN (NEW.status = 'limited') EXECUTE FUNCTION note_limit_check();

CREATE TRIGGER limited_run_moved AFTER UPDATE OF status, worker_id ON runs FOR EACH ROW
WHEN (NEW.limit_stage IS NOT NULL AND NEW.status <> 'queued' AND NEW.worker_id IS NULL AND (NEW.status <> OLD.status OR OLD.worker_id IS NOT NULL))
EXECUTE FUNCTION note_limit_check();

--> step
CREATE INDEX CONCURRENTLY runs_under_limit ON runs (environment_id, workflow, limit_stage, coalesce(concurrency_key, ''), id)
WHERE limit_stage IS NOT NULL AND (status IN ('queued', 'limited') OR worker_id IS NOT NULL);

--> step
CREATE INDEX CONCURRENTLY runs_behind_total ON runs (environment_id, workflow, waiting_since, id) WHERE status = 'limited' AND limit_stage = 'total';
