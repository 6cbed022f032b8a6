ALTER TABLE attempts
  ADD COLUMN queued_at timestamptz(3),
  ADD COLUMN ended_in_wait boolean NOT NULL DEFAULT false;

--> step
ALTER TABLE usage_rollups ADD COLUMN saved_worker_ms double precision NOT NULL DEFAULT 0;

--> step
CREATE INDEX CONCURRENTLY runs_waiting_by_environment ON runs (environment_id) WHERE status = 'waiting';
