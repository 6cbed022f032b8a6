-- AlterTable
ALTER TABLE "artifacts" ADD COLUMN     "uploaded_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP;

-- CreateTable
CREATE TABLE "job_pulse" (
    "id" INTEGER NOT NULL DEFAULT 1,
    "ran_at" TIMESTAMPTZ(3) NOT NULL,
    "consumed_at" TIMESTAMPTZ(3),
    "wait_ms" DOUBLE PRECISION NOT NULL,

    CONSTRAINT "job_pulse_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "event_counts" (
    "id" BIGSERIAL NOT NULL,
    "event" TEXT NOT NULL,
    "label" TEXT NOT NULL,
    "count" BIGINT NOT NULL DEFAULT 1,

    CONSTRAINT "event_counts_pkey" PRIMARY KEY ("id")
);

-- The counters of /metrics. None of these fires for a run that completes.
CREATE FUNCTION count_run_end() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.status = 'failed' THEN INSERT INTO event_counts (event, label) VALUES ('run_failed', coalesce(NEW.error_code, ''));
  ELSE INSERT INTO event_counts (event, label) VALUES ('run_ended', NEW.status);
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER run_end_counted AFTER UPDATE OF ended_at ON runs FOR EACH ROW
WHEN (NEW.status IN ('failed', 'cancelled') AND OLD.ended_at IS NULL) EXECUTE FUNCTION count_run_end();

CREATE FUNCTION count_worker_exit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO event_counts (event, label) VALUES ('worker_exited', coalesce(NEW.exit->>'verdict', ''));
  RETURN NULL;
END $$;
CREATE TRIGGER worker_exit_counted AFTER UPDATE OF exited_at ON workers FOR EACH ROW
WHEN (OLD.exited_at IS NULL AND NEW.exited_at IS NOT NULL) EXECUTE FUNCTION count_worker_exit();

CREATE FUNCTION count_rollout_end() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO event_counts (event, label) VALUES ('rollout_ended', NEW.status);
  RETURN NULL;
END $$;
CREATE TRIGGER rollout_end_counted AFTER UPDATE OF status ON deployments FOR EACH ROW
WHEN (OLD.status = 'rolling_out' AND NEW.status <> 'rolling_out') EXECUTE FUNCTION count_rollout_end();

-- There is an entry for every run, so those have to be able to go when the runs do.
CREATE OR REPLACE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP = 'DELETE' THEN
    IF OLD.created_at < now() - interval '30 days' THEN RETURN OLD; END IF;
    IF OLD.action = 'submit_run' AND NOT EXISTS (SELECT FROM runs WHERE id = OLD.target) THEN RETURN OLD; END IF;
  END IF;
  RAISE EXCEPTION 'The audit log is append-only';
END $$;
