-- The database refuses any move that RUN_MOVES in libs/server/runs/src/lifecycle/run-lifecycle.ts does not list. The rules are
-- all in the function, because replacing a function takes no lock on the table.
CREATE FUNCTION check_run_move() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF OLD.status = 'queued' AND NEW.status = 'running' THEN
    -- Only a claim begins an attempt or gives a run to a worker, so no two workers ever hold the same attempt.
    IF NEW.attempt = OLD.attempt + 1 THEN RETURN NULL; END IF;
  ELSIF NEW.attempt = OLD.attempt AND (NEW.worker_id IS NULL OR NEW.worker_id = OLD.worker_id) THEN
    IF NEW.status = OLD.status
      OR (OLD.status = 'running' AND NEW.status IN ('queued', 'held', 'completed', 'failed', 'cancelled'))
      OR (OLD.status = 'held' AND NEW.status IN ('queued', 'failed', 'cancelled'))
      OR (OLD.status = 'queued' AND NEW.status IN ('failed', 'cancelled'))
      OR (OLD.status = 'queued' AND NEW.status = 'held' AND OLD.retry_of IS NOT NULL AND OLD.attempt = 0)
    THEN RETURN NULL; END IF;
  END IF;
  RAISE check_violation USING CONSTRAINT = 'runs_move', MESSAGE = format(
    '%s cannot move from %s (attempt %s, worker %s) to %s (attempt %s, worker %s)', OLD.id,
    OLD.status, OLD.attempt, coalesce(OLD.worker_id, 'none'), NEW.status, NEW.attempt, coalesce(NEW.worker_id, 'none'));
END $$;

-- Storing a step changes none of these columns, and so does not call the function.
CREATE TRIGGER run_move_checked AFTER UPDATE OF status, attempt, worker_id ON runs FOR EACH ROW
WHEN (NEW.status <> OLD.status OR NEW.attempt <> OLD.attempt OR NEW.worker_id IS DISTINCT FROM OLD.worker_id)
EXECUTE FUNCTION check_run_move();
