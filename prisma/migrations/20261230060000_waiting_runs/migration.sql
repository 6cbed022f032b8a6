ALTER TYPE run_status ADD VALUE 'waiting';
ALTER TYPE step_status ADD VALUE 'waiting';
ALTER TYPE step_status ADD VALUE 'decided';
ALTER TYPE step_kind ADD VALUE 'sleep';
ALTER TYPE step_kind ADD VALUE 'signal';
ALTER TYPE step_kind ADD VALUE 'child';
CREATE TYPE awaited AS ENUM ('time', 'signal', 'children');

CREATE TABLE signals (
  run_id text NOT NULL,
  number integer NOT NULL,
  name text NOT NULL,
  value text,
  for_key text,
  taken_by integer,
  created_at timestamptz(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
  CONSTRAINT signals_pkey PRIMARY KEY (run_id, number)
);
CREATE INDEX signals_unread ON signals (run_id, number) WHERE taken_by IS NULL;

CREATE TABLE child_ends (
  parent_id text NOT NULL,
  parent_step integer NOT NULL,
  child_id text NOT NULL,
  CONSTRAINT child_ends_pkey PRIMARY KEY (parent_id, parent_step)
);

CREATE TABLE parent_ends (
  run_id text NOT NULL,
  CONSTRAINT parent_ends_pkey PRIMARY KEY (run_id)
);

CREATE TABLE inherited_children (
  run_id text NOT NULL,
  key text NOT NULL,
  child_id text NOT NULL,
  repeat_unknown boolean NOT NULL,
  step_index integer,
  due_at timestamptz(3),
  CONSTRAINT inherited_children_pkey PRIMARY KEY (run_id, key)
);
CREATE INDEX inherited_children_child_id_idx ON inherited_children (child_id);
CREATE INDEX inherited_children_due_at_idx ON inherited_children (due_at) WHERE due_at IS NOT NULL;

--> step
ALTER TABLE steps
  ADD COLUMN due_at timestamptz(3),
  ADD COLUMN outcome step_status,
  ADD COLUMN outcome_number integer,
  ADD COLUMN tries integer NOT NULL DEFAULT 0,
  ADD COLUMN child_id text;

--> step
ALTER TABLE runs
  ADD COLUMN has_waits boolean NOT NULL DEFAULT false,
  ADD COLUMN waiting_for awaited,
  ADD COLUMN resume_at timestamptz(3),
  ADD COLUMN wake_at timestamptz(3),
  ADD COLUMN outcome_count integer NOT NULL DEFAULT 0,
  ADD COLUMN replay_ms integer,
  ADD COLUMN announced_wait integer,
  ADD COLUMN has_own_timeout boolean NOT NULL DEFAULT false,
  ADD COLUMN timeout_left_ms bigint,
  ADD COLUMN old_code_since timestamptz(3),
  ADD COLUMN parent_id text,
  ADD COLUMN parent_step integer,
  ADD COLUMN depth integer NOT NULL DEFAULT 0,
  ADD COLUMN child_count integer NOT NULL DEFAULT 0,
  DROP CONSTRAINT runs_ended,
  ADD CONSTRAINT runs_ended CHECK ((ended_at IS NOT NULL) = (status IN ('completed', 'failed', 'cancelled'))) NOT VALID;

CREATE OR REPLACE FUNCTION check_run_move() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF OLD.status = 'queued' AND NEW.status = 'running' THEN
    -- Only a claim begins an attempt or gives a run to a worker, so no two workers ever hold the same attempt.
    IF NEW.attempt = OLD.attempt + 1 THEN RETURN NULL; END IF;
  ELSIF NEW.attempt = OLD.attempt AND (NEW.worker_id IS NULL OR NEW.worker_id = OLD.worker_id) THEN
    IF NEW.status = OLD.status
      OR (OLD.status = 'running' AND NEW.status IN ('queued', 'waiting', 'held', 'completed', 'failed', 'cancelled'))
      OR (OLD.status IN ('waiting', 'held') AND NEW.status IN ('queued', 'failed', 'cancelled'))
      OR (OLD.status = 'queued' AND NEW.status IN ('failed', 'cancelled'))
      OR (OLD.status = 'queued' AND NEW.status = 'held' AND OLD.retry_of IS NOT NULL AND OLD.attempt = 0)
    THEN RETURN NULL; END IF;
  END IF;
  RAISE check_violation USING CONSTRAINT = 'runs_move', MESSAGE = format(
    '%s cannot move from %s (attempt %s, worker %s) to %s (attempt %s, worker %s)', OLD.id,
    OLD.status, OLD.attempt, coalesce(OLD.worker_id, 'none'), NEW.status, NEW.attempt, coalesce(NEW.worker_id, 'none'));
END $$;

-- However a run ends, a note for its parent and one for its children are committed with that end. They are acted on
-- afterwards, so that the statement which ends a run never has to lock another.
CREATE FUNCTION note_end_in_family() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.parent_step IS NOT NULL THEN
    INSERT INTO child_ends (parent_id, parent_step, child_id)
    SELECT id, NEW.parent_step, NEW.id FROM runs WHERE id = NEW.parent_id AND (ended_at IS NULL) IS TRUE
    ON CONFLICT DO NOTHING;
  END IF;
  IF NEW.child_count > 0 THEN INSERT INTO parent_ends (run_id) VALUES (NEW.id) ON CONFLICT DO NOTHING; END IF;
  RETURN NULL;
END $$;

CREATE TRIGGER run_end_noted AFTER UPDATE OF ended_at ON runs FOR EACH ROW
WHEN ((NEW.parent_step IS NOT NULL OR NEW.child_count > 0) AND NEW.ended_at IS NOT NULL AND OLD.ended_at IS NULL)
EXECUTE FUNCTION note_end_in_family();

CREATE TRIGGER run_waiting AFTER UPDATE OF announced_wait ON runs FOR EACH ROW
WHEN (NEW.announced_wait IS DISTINCT FROM OLD.announced_wait) EXECUTE FUNCTION note_in_outbox('run.waiting');

--> step
ALTER TABLE runs VALIDATE CONSTRAINT runs_ended;

--> step
CREATE INDEX CONCURRENTLY runs_due ON runs (wake_at) WHERE wake_at IS NOT NULL AND ended_at IS NULL;

--> step
CREATE INDEX CONCURRENTLY runs_due_by_project ON runs (project_id, wake_at) WHERE wake_at IS NOT NULL AND ended_at IS NULL;

--> step
CREATE INDEX CONCURRENTLY runs_waiting ON runs (project_id, waiting_for, id) WHERE status = 'waiting';

--> step
CREATE INDEX CONCURRENTLY runs_parent_id_id_idx ON runs (parent_id, id) WHERE parent_id IS NOT NULL;

--> step
CREATE INDEX CONCURRENTLY steps_waiting ON steps (run_id, status, due_at) WHERE status IN ('waiting', 'decided');
