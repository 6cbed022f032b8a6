ALTER TABLE "runs" ADD COLUMN "concurrency_key" TEXT, ADD COLUMN "schedule" TEXT, ADD COLUMN "tags" TEXT[];

--> step
CREATE INDEX CONCURRENTLY "runs_of_schedule" ON "runs"("environment_id", "schedule") WHERE ((schedule IS NOT NULL) AND (ended_at IS NULL));

--> step
CREATE TYPE "overlap" AS ENUM ('skip', 'allow');

CREATE TABLE "schedules" (
    "id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "cron" TEXT NOT NULL,
    "timezone" TEXT NOT NULL,
    "workflow" TEXT NOT NULL,
    "input" TEXT,
    "overlap" "overlap" NOT NULL,
    "next_at" TIMESTAMPTZ(3),
    "last_tick" JSONB,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "schedules_pkey" PRIMARY KEY ("id"),
    CONSTRAINT "schedules_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE
);

CREATE INDEX "schedules_next_at_idx" ON "schedules"("next_at");

CREATE UNIQUE INDEX "schedules_environment_id_name_key" ON "schedules"("environment_id", "name");
