ALTER TABLE "deployments" ADD COLUMN "pending_tuning" JSONB;

--> step
ALTER TABLE "peak_rollups" ADD COLUMN "is_own" BOOLEAN NOT NULL DEFAULT false;

--> step
ALTER TABLE "incidents" ADD COLUMN "closed_at" TIMESTAMPTZ(3);

CREATE TABLE "incident_fixes" (
    "incident_id" TEXT NOT NULL,
    "is_waiting" BOOLEAN NOT NULL,
    "deployment_id" TEXT,
    "memory_mib" INTEGER NOT NULL,
    "repeat_unknown" BOOLEAN NOT NULL,
    "retry_ids" TEXT[],
    "skipped" JSONB NOT NULL,
    "error" TEXT,
    "requested_by" TEXT NOT NULL,
    "requested_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "incident_fixes_pkey" PRIMARY KEY ("incident_id"),
    CONSTRAINT "incident_fixes_incident_id_fkey" FOREIGN KEY ("incident_id") REFERENCES "incidents"("id") ON DELETE CASCADE ON UPDATE CASCADE
);

CREATE INDEX "incident_fixes_waiting" ON "incident_fixes"("requested_at") WHERE (is_waiting);

--> batches
-- 0.1.0 took an incident for closed after 7 days, and those must not open again.
WITH batch AS (SELECT id FROM incidents WHERE id > coalesce($1, '') ORDER BY id LIMIT 1000),
  changed AS (
    UPDATE incidents SET closed_at = created_at + interval '7 days'
    WHERE id IN (SELECT id FROM batch) AND created_at < now() - interval '7 days')
SELECT max(id) FROM batch;
