-- AlterTable
ALTER TABLE "attempts" ADD COLUMN     "base_memory_mib" INTEGER,
ADD COLUMN     "cpu_ms" BIGINT,
ADD COLUMN     "throttled_ms" BIGINT;

-- CreateTable
CREATE TABLE "usage_rollups" (
    "environment_id" TEXT NOT NULL,
    "hour" TIMESTAMPTZ(3) NOT NULL,
    "workflow" TEXT NOT NULL,
    "cpu_millis" INTEGER NOT NULL,
    "slots" INTEGER NOT NULL,
    "runs" DOUBLE PRECISION NOT NULL,
    "attempts" DOUBLE PRECISION NOT NULL,
    "killed_attempts" DOUBLE PRECISION NOT NULL,
    "first_attempts" DOUBLE PRECISION NOT NULL,
    "queue_ms" DOUBLE PRECISION NOT NULL,
    "max_queue_ms" DOUBLE PRECISION NOT NULL,
    "backlog_ms" DOUBLE PRECISION NOT NULL,
    "run_ms" DOUBLE PRECISION NOT NULL,
    "tool_ms" DOUBLE PRECISION NOT NULL,
    "step_ms" DOUBLE PRECISION NOT NULL,
    "cpu_measured_ms" DOUBLE PRECISION NOT NULL,
    "cpu_ms" DOUBLE PRECISION NOT NULL,
    "throttled_ms" DOUBLE PRECISION NOT NULL,
    "peak_memory_mib" INTEGER NOT NULL,

    CONSTRAINT "usage_rollups_pkey" PRIMARY KEY ("environment_id","hour","workflow","cpu_millis","slots")
);

-- CreateTable
CREATE TABLE "peak_rollups" (
    "environment_id" TEXT NOT NULL,
    "hour" TIMESTAMPTZ(3) NOT NULL,
    "workflow" TEXT NOT NULL,
    "runs_on_worker" INTEGER NOT NULL,
    "killed" BOOLEAN NOT NULL,
    "bucket_mib" INTEGER NOT NULL,
    "attempts" DOUBLE PRECISION NOT NULL,
    "runs" DOUBLE PRECISION NOT NULL,
    "sum_mib" DOUBLE PRECISION NOT NULL,
    "max_mib" INTEGER NOT NULL,
    "base_mib" INTEGER,

    CONSTRAINT "peak_rollups_pkey" PRIMARY KEY ("environment_id","hour","workflow","runs_on_worker","killed","bucket_mib")
);

-- CreateTable
CREATE TABLE "worker_rollups" (
    "environment_id" TEXT NOT NULL,
    "hour" TIMESTAMPTZ(3) NOT NULL,
    "size" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "org" TEXT NOT NULL,
    "project" TEXT NOT NULL,
    "environment" TEXT NOT NULL,
    "worker_ms" DOUBLE PRECISION NOT NULL,
    "kills" DOUBLE PRECISION NOT NULL,
    "empty_kills" DOUBLE PRECISION NOT NULL,

    CONSTRAINT "worker_rollups_pkey" PRIMARY KEY ("environment_id","hour","size")
);

-- CreateTable
CREATE TABLE "usage_cursors" (
    "worker_id" TEXT NOT NULL,
    "counted_until" TIMESTAMPTZ(3) NOT NULL,
    "last_ordinal" BIGINT NOT NULL,
    "open_ordinals" BIGINT[],
    "done" BOOLEAN NOT NULL,

    CONSTRAINT "usage_cursors_pkey" PRIMARY KEY ("worker_id")
);

-- CreateTable
CREATE TABLE "usage_watermark" (
    "id" INTEGER NOT NULL DEFAULT 1,
    "exited_until" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "usage_watermark_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "worker_samples" (
    "worker_id" TEXT NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL,
    "memory_mib" INTEGER NOT NULL,
    "peak_memory_mib" INTEGER NOT NULL,

    CONSTRAINT "worker_samples_pkey" PRIMARY KEY ("worker_id","at")
);

-- CreateIndex
CREATE INDEX "usage_rollups_hour_idx" ON "usage_rollups"("hour");

-- CreateIndex
CREATE INDEX "peak_rollups_hour_idx" ON "peak_rollups"("hour");

-- CreateIndex
CREATE INDEX "worker_rollups_hour_idx" ON "worker_rollups"("hour");

-- CreateIndex
CREATE INDEX "worker_rollups_project_id_hour_idx" ON "worker_rollups"("project_id", "hour");

-- CreateIndex
CREATE INDEX "worker_samples_at_idx" ON "worker_samples"("at");

INSERT INTO usage_watermark (exited_until) VALUES ('epoch');
