-- CreateEnum
CREATE TYPE "role" AS ENUM ('viewer', 'developer', 'admin', 'owner');

-- CreateEnum
CREATE TYPE "credential_kind" AS ENUM ('personal_key');

-- CreateEnum
CREATE TYPE "hosting" AS ENUM ('managed', 'customer', 'serverless');

-- CreateEnum
CREATE TYPE "deployment_reason" AS ENUM ('deploy', 'promote', 'rollback', 'resize', 'secrets', 'start');

-- CreateEnum
CREATE TYPE "deployment_status" AS ENUM ('rolling_out', 'active', 'superseded', 'failed', 'stopped');

-- CreateEnum
CREATE TYPE "size_source" AS ENUM ('environment', 'project', 'last_deployed', 'default');

-- CreateEnum
CREATE TYPE "worker_status" AS ENUM ('starting', 'ready', 'draining', 'parked', 'exited');

-- CreateEnum
CREATE TYPE "worker_role" AS ENUM ('main', 'side');

-- CreateEnum
CREATE TYPE "run_status" AS ENUM ('queued', 'running', 'held', 'completed', 'failed', 'cancelled');

-- CreateEnum
CREATE TYPE "end_reason" AS ENUM ('finished', 'oom', 'host_pressure', 'planned', 'oom_suspected', 'crashed', 'lost');

-- CreateEnum
CREATE TYPE "step_kind" AS ENUM ('step', 'tool');

-- CreateEnum
CREATE TYPE "recovery_policy" AS ENUM ('idempotent_retry', 'unknown_outcome', 'hold');

-- CreateEnum
CREATE TYPE "step_status" AS ENUM ('running', 'interrupted', 'awaiting_check', 'held', 'completed', 'failed', 'unknown_outcome');

-- CreateEnum
CREATE TYPE "settled_by" AS ENUM ('worker', 'check', 'policy', 'resolution');

-- CreateTable
CREATE TABLE "idempotency_keys" (
    "credential_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "fingerprint" TEXT NOT NULL,
    "response" TEXT,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "idempotency_keys_pkey" PRIMARY KEY ("credential_id","key")
);

-- CreateTable
CREATE TABLE "users" (
    "id" TEXT NOT NULL,
    "email" TEXT,
    "name" TEXT NOT NULL,
    "operator" BOOLEAN NOT NULL DEFAULT false,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "users_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "organizations" (
    "id" TEXT NOT NULL,
    "slug" TEXT NOT NULL,
    "plan_name" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "organizations_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "roles" (
    "id" TEXT NOT NULL,
    "user_id" TEXT NOT NULL,
    "org_id" TEXT NOT NULL,
    "project_id" TEXT,
    "role" "role" NOT NULL,

    CONSTRAINT "roles_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "credentials" (
    "id" TEXT NOT NULL,
    "kind" "credential_kind" NOT NULL,
    "user_id" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "token_hash" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "credentials_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "audit_entries" (
    "id" TEXT NOT NULL,
    "org_id" TEXT,
    "project_id" TEXT,
    "user_id" TEXT,
    "credential_id" TEXT NOT NULL,
    "request_id" TEXT NOT NULL,
    "action" TEXT NOT NULL,
    "target" TEXT NOT NULL,
    "before" JSONB,
    "after" JSONB,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "audit_entries_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "sizes" (
    "name" TEXT NOT NULL,
    "label" TEXT NOT NULL,
    "cpu_millis" INTEGER NOT NULL,
    "memory_mib" INTEGER NOT NULL,
    "memory_request_mib" INTEGER NOT NULL,
    "price_micros_per_hour" INTEGER,
    "offered" BOOLEAN NOT NULL DEFAULT true,
    "is_default" BOOLEAN NOT NULL DEFAULT false,

    CONSTRAINT "sizes_pkey" PRIMARY KEY ("name")
);

-- CreateTable
CREATE TABLE "plans" (
    "name" TEXT NOT NULL,
    "cpu_millis" INTEGER NOT NULL,
    "memory_mib" INTEGER NOT NULL,
    "max_projects" INTEGER NOT NULL,

    CONSTRAINT "plans_pkey" PRIMARY KEY ("name")
);

-- CreateTable
CREATE TABLE "runtime_limits" (
    "id" INTEGER NOT NULL DEFAULT 1,
    "max_worker_memory_mib" INTEGER,

    CONSTRAINT "runtime_limits_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "projects" (
    "id" TEXT NOT NULL,
    "org_id" TEXT NOT NULL,
    "slug" TEXT NOT NULL,
    "quota_cpu_millis" INTEGER,
    "quota_memory_mib" INTEGER,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "deleted_at" TIMESTAMPTZ(3),

    CONSTRAINT "projects_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "environments" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "hosting" "hosting" NOT NULL DEFAULT 'managed',
    "min_replicas" INTEGER NOT NULL DEFAULT 1,
    "max_replicas" INTEGER NOT NULL DEFAULT 1,
    "concurrency" INTEGER NOT NULL DEFAULT 10,
    "drain_grace_ms" INTEGER NOT NULL DEFAULT 5000,
    "unsafe_drain_grace_ms" INTEGER NOT NULL DEFAULT 300000,
    "legacy_cpu_millis" INTEGER,
    "legacy_memory_mib" INTEGER,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "deleted_at" TIMESTAMPTZ(3),

    CONSTRAINT "environments_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "artifacts" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "digest" TEXT NOT NULL,
    "command" TEXT NOT NULL,
    "packed_bytes" BIGINT NOT NULL,
    "unpacked_bytes" BIGINT NOT NULL,
    "file_count" INTEGER NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "artifacts_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "artifact_chunks" (
    "artifact_id" TEXT NOT NULL,
    "index" INTEGER NOT NULL,
    "data" BYTEA NOT NULL,

    CONSTRAINT "artifact_chunks_pkey" PRIMARY KEY ("artifact_id","index")
);

-- CreateTable
CREATE TABLE "project_size_settings" (
    "project_id" TEXT NOT NULL,
    "size_name" TEXT NOT NULL,

    CONSTRAINT "project_size_settings_pkey" PRIMARY KEY ("project_id")
);

-- CreateTable
CREATE TABLE "environment_size_settings" (
    "environment_id" TEXT NOT NULL,
    "size_name" TEXT,
    "pinned" BOOLEAN NOT NULL DEFAULT false,
    "escalation_size" TEXT,

    CONSTRAINT "environment_size_settings_pkey" PRIMARY KEY ("environment_id")
);

-- CreateTable
CREATE TABLE "deployments" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "number" INTEGER NOT NULL,
    "artifact_id" TEXT NOT NULL,
    "reason" "deployment_reason" NOT NULL,
    "status" "deployment_status" NOT NULL,
    "size" JSONB NOT NULL,
    "size_source" "size_source" NOT NULL,
    "source" JSONB,
    "notes" TEXT[],
    "drain_grace_ms" INTEGER,
    "unsafe_drain_grace_ms" INTEGER,
    "size_undo" JSONB,
    "rolled_back_from" TEXT,
    "workflows" TEXT[],
    "error" JSONB,
    "created_by" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "activated_at" TIMESTAMPTZ(3),
    "ended_at" TIMESTAMPTZ(3),

    CONSTRAINT "deployments_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "reservations" (
    "worker_id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "cpu_millis" INTEGER NOT NULL,
    "memory_mib" INTEGER NOT NULL,

    CONSTRAINT "reservations_pkey" PRIMARY KEY ("worker_id")
);

-- CreateTable
CREATE TABLE "workers" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "deployment_id" TEXT,
    "artifact_id" TEXT,
    "size" JSONB,
    "role" "worker_role" NOT NULL,
    "placement" JSONB,
    "status" "worker_status" NOT NULL,
    "token_hash" TEXT NOT NULL,
    "runtime_id" TEXT,
    "enforcement" TEXT,
    "pid" INTEGER,
    "sdk" TEXT,
    "memory_mib" INTEGER,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "launched_at" TIMESTAMPTZ(3),
    "ready_at" TIMESTAMPTZ(3),
    "last_seen_at" TIMESTAMPTZ(3),
    "crowded_since" TIMESTAMPTZ(3),
    "stop_after" TIMESTAMPTZ(3),
    "kill_after" TIMESTAMPTZ(3),
    "stop_requested_at" TIMESTAMPTZ(3),
    "exited_at" TIMESTAMPTZ(3),
    "exit" JSONB,
    "peak_memory_mib" INTEGER,
    "runs_at_exit" INTEGER,

    CONSTRAINT "workers_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "worker_logs" (
    "id" BIGSERIAL NOT NULL,
    "environment_id" TEXT NOT NULL,
    "deployment_id" TEXT,
    "worker_id" TEXT NOT NULL,
    "stream" TEXT NOT NULL,
    "text" TEXT NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "worker_logs_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "api_uptime" (
    "id" INTEGER NOT NULL DEFAULT 1,
    "since" TIMESTAMPTZ(3) NOT NULL,
    "until" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "api_uptime_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "runs" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "workflow" TEXT NOT NULL,
    "status" "run_status" NOT NULL DEFAULT 'queued',
    "input" TEXT,
    "output" TEXT,
    "error_code" TEXT,
    "error" TEXT,
    "artifact_id" TEXT,
    "size" JSONB,
    "max_sharing" INTEGER,
    "own_sharing" INTEGER,
    "suspect" BOOLEAN NOT NULL DEFAULT false,
    "escalated" BOOLEAN NOT NULL DEFAULT false,
    "solo_tools" TEXT[] DEFAULT ARRAY[]::TEXT[],
    "incident_id" TEXT,
    "attempt" INTEGER NOT NULL DEFAULT 0,
    "worker_id" TEXT,
    "oom_kills" INTEGER NOT NULL DEFAULT 0,
    "other_deaths" INTEGER NOT NULL DEFAULT 0,
    "pressure_kills" INTEGER NOT NULL DEFAULT 0,
    "step_count" INTEGER NOT NULL DEFAULT 0,
    "journal_bytes" BIGINT NOT NULL DEFAULT 0,
    "key_scope" TEXT,
    "carried_calls" TEXT,
    "retry_of" TEXT,
    "experiment_on" TEXT,
    "memory_mib" INTEGER,
    "timeout_ms" BIGINT NOT NULL,
    "created_by" TEXT NOT NULL,
    "idempotency_key" TEXT,
    "fingerprint" TEXT,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "waiting_since" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "deadline_at" TIMESTAMPTZ(3) NOT NULL,
    "ended_at" TIMESTAMPTZ(3),

    CONSTRAINT "runs_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "attempts" (
    "run_id" TEXT NOT NULL,
    "number" INTEGER NOT NULL,
    "worker_id" TEXT NOT NULL,
    "ordinal" BIGINT NOT NULL,
    "started_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "ended_at" TIMESTAMPTZ(3),
    "end_reason" "end_reason",
    "charged" BOOLEAN NOT NULL DEFAULT false,
    "peak_memory_mib" INTEGER,
    "runs_on_worker" INTEGER,

    CONSTRAINT "attempts_pkey" PRIMARY KEY ("run_id","number")
);

-- CreateTable
CREATE TABLE "steps" (
    "run_id" TEXT NOT NULL,
    "index" INTEGER NOT NULL,
    "position" INTEGER,
    "called_after" INTEGER NOT NULL,
    "kind" "step_kind" NOT NULL,
    "name" TEXT NOT NULL,
    "policy" "recovery_policy",
    "has_check" BOOLEAN NOT NULL,
    "key" TEXT NOT NULL,
    "input_hash" TEXT,
    "input" TEXT,
    "status" "step_status" NOT NULL,
    "result" TEXT,
    "settled_by" "settled_by",
    "attempt" INTEGER NOT NULL,
    "interruptions" INTEGER NOT NULL DEFAULT 0,
    "cut_off_error" TEXT,
    "started_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "ended_at" TIMESTAMPTZ(3),

    CONSTRAINT "steps_pkey" PRIMARY KEY ("run_id","index")
);

-- CreateTable
CREATE TABLE "workflow_placements" (
    "environment_id" TEXT NOT NULL,
    "workflow" TEXT NOT NULL,
    "size" JSONB NOT NULL,
    "expires_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "workflow_placements_pkey" PRIMARY KEY ("environment_id","workflow")
);

-- CreateTable
CREATE TABLE "incidents" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "culprit_run_id" TEXT,
    "fixes" JSONB NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "incidents_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "incident_deaths" (
    "worker_id" TEXT NOT NULL,
    "incident_id" TEXT NOT NULL,
    "size" JSONB,
    "exit" JSONB NOT NULL,
    "runs_on_worker" INTEGER NOT NULL,
    "open_steps" JSONB NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "incident_deaths_pkey" PRIMARY KEY ("worker_id")
);

-- CreateTable
CREATE TABLE "incident_runs" (
    "incident_id" TEXT NOT NULL,
    "run_id" TEXT NOT NULL,
    "culprit" BOOLEAN NOT NULL,

    CONSTRAINT "incident_runs_pkey" PRIMARY KEY ("incident_id","run_id")
);

-- CreateIndex
CREATE INDEX "idempotency_keys_created_at_idx" ON "idempotency_keys"("created_at");

-- CreateIndex
CREATE UNIQUE INDEX "users_email_key" ON "users"("email");

-- CreateIndex
CREATE UNIQUE INDEX "organizations_slug_key" ON "organizations"("slug");

-- CreateIndex
CREATE INDEX "roles_org_id_idx" ON "roles"("org_id");

-- CreateIndex
CREATE UNIQUE INDEX "roles_user_id_project_id_key" ON "roles"("user_id", "project_id");

-- CreateIndex
CREATE UNIQUE INDEX "roles_user_id_org_id_key" ON "roles"("user_id", "org_id") WHERE (project_id IS NULL);

-- CreateIndex
CREATE UNIQUE INDEX "credentials_token_hash_key" ON "credentials"("token_hash");

-- CreateIndex
CREATE INDEX "credentials_user_id_idx" ON "credentials"("user_id");

-- CreateIndex
CREATE INDEX "audit_entries_org_id_id_idx" ON "audit_entries"("org_id", "id");

-- CreateIndex
CREATE UNIQUE INDEX "sizes_is_default_key" ON "sizes"("is_default") WHERE (is_default);

-- CreateIndex
CREATE INDEX "projects_deleted_at_idx" ON "projects"("deleted_at") WHERE (deleted_at IS NOT NULL);

-- CreateIndex
CREATE UNIQUE INDEX "projects_org_id_slug_key" ON "projects"("org_id", "slug") WHERE (deleted_at IS NULL);

-- CreateIndex
CREATE INDEX "environments_project_id_idx" ON "environments"("project_id");

-- CreateIndex
CREATE INDEX "environments_deleted_at_idx" ON "environments"("deleted_at") WHERE (deleted_at IS NOT NULL);

-- CreateIndex
CREATE UNIQUE INDEX "environments_project_id_name_key" ON "environments"("project_id", "name") WHERE (deleted_at IS NULL);

-- CreateIndex
CREATE UNIQUE INDEX "artifacts_project_id_digest_key" ON "artifacts"("project_id", "digest");

-- CreateIndex
CREATE INDEX "deployments_project_id_id_idx" ON "deployments"("project_id", "id");

-- CreateIndex
CREATE INDEX "deployments_artifact_id_idx" ON "deployments"("artifact_id");

-- CreateIndex
CREATE UNIQUE INDEX "deployments_environment_id_number_key" ON "deployments"("environment_id", "number");

-- CreateIndex
CREATE UNIQUE INDEX "deployments_environment_id_status_key" ON "deployments"("environment_id", "status") WHERE (ended_at IS NULL);

-- CreateIndex
CREATE INDEX "reservations_environment_id_idx" ON "reservations"("environment_id");

-- CreateIndex
CREATE UNIQUE INDEX "workers_token_hash_key" ON "workers"("token_hash");

-- CreateIndex
CREATE INDEX "workers_environment_id_id_idx" ON "workers"("environment_id", "id");

-- CreateIndex
CREATE INDEX "workers_environment_id_exited_at_idx" ON "workers"("environment_id", "exited_at");

-- CreateIndex
CREATE INDEX "workers_live" ON "workers"("project_id") WHERE (exited_at IS NULL);

-- CreateIndex
CREATE INDEX "workers_exited_at_idx" ON "workers"("exited_at") WHERE (exited_at IS NOT NULL);

-- CreateIndex
CREATE INDEX "workers_unrecovered" ON "workers"("exited_at") WHERE (runs_at_exit IS NULL);

-- CreateIndex
CREATE INDEX "worker_logs_environment_id_id_idx" ON "worker_logs"("environment_id", "id");

-- CreateIndex
CREATE INDEX "runs_project_id_id_idx" ON "runs"("project_id", "id");

-- CreateIndex
CREATE INDEX "runs_notable" ON "runs"("project_id", "status", "id") WHERE (status = ANY (ARRAY['held'::run_status, 'failed'::run_status, 'cancelled'::run_status]));

-- CreateIndex
CREATE INDEX "runs_worker_id_idx" ON "runs"("worker_id") WHERE (worker_id IS NOT NULL);

-- CreateIndex
CREATE INDEX "runs_deadline_at_idx" ON "runs"("deadline_at") WHERE (ended_at IS NULL);

-- CreateIndex
CREATE INDEX "runs_held" ON "runs"("waiting_since") WHERE (status = 'held'::run_status);

-- CreateIndex
CREATE INDEX "runs_retry_of_idx" ON "runs"("retry_of") WHERE (retry_of IS NOT NULL);

-- CreateIndex
CREATE UNIQUE INDEX "runs_created_by_idempotency_key_key" ON "runs"("created_by", "idempotency_key") WHERE (idempotency_key IS NOT NULL);

-- CreateIndex
CREATE UNIQUE INDEX "attempts_worker_id_ordinal_key" ON "attempts"("worker_id", "ordinal");

-- CreateIndex
CREATE UNIQUE INDEX "steps_run_id_position_key" ON "steps"("run_id", "position");

-- CreateIndex
CREATE INDEX "incidents_project_id_id_idx" ON "incidents"("project_id", "id");

-- CreateIndex
CREATE INDEX "incidents_environment_id_idx" ON "incidents"("environment_id");

-- CreateIndex
CREATE INDEX "incident_deaths_incident_id_at_idx" ON "incident_deaths"("incident_id", "at");

-- AddForeignKey
ALTER TABLE "organizations" ADD CONSTRAINT "organizations_plan_name_fkey" FOREIGN KEY ("plan_name") REFERENCES "plans"("name") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "roles" ADD CONSTRAINT "roles_user_id_fkey" FOREIGN KEY ("user_id") REFERENCES "users"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "roles" ADD CONSTRAINT "roles_org_id_fkey" FOREIGN KEY ("org_id") REFERENCES "organizations"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "credentials" ADD CONSTRAINT "credentials_user_id_fkey" FOREIGN KEY ("user_id") REFERENCES "users"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "projects" ADD CONSTRAINT "projects_org_id_fkey" FOREIGN KEY ("org_id") REFERENCES "organizations"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "environments" ADD CONSTRAINT "environments_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "artifacts" ADD CONSTRAINT "artifacts_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "artifact_chunks" ADD CONSTRAINT "artifact_chunks_artifact_id_fkey" FOREIGN KEY ("artifact_id") REFERENCES "artifacts"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "project_size_settings" ADD CONSTRAINT "project_size_settings_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "environment_size_settings" ADD CONSTRAINT "environment_size_settings_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "deployments" ADD CONSTRAINT "deployments_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "deployments" ADD CONSTRAINT "deployments_artifact_id_fkey" FOREIGN KEY ("artifact_id") REFERENCES "artifacts"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "reservations" ADD CONSTRAINT "reservations_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "workers" ADD CONSTRAINT "workers_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "workflow_placements" ADD CONSTRAINT "workflow_placements_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "incidents" ADD CONSTRAINT "incidents_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "incident_deaths" ADD CONSTRAINT "incident_deaths_incident_id_fkey" FOREIGN KEY ("incident_id") REFERENCES "incidents"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "incident_runs" ADD CONSTRAINT "incident_runs_incident_id_fkey" FOREIGN KEY ("incident_id") REFERENCES "incidents"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- What Prisma's schema cannot say.

-- Runs that the same kind of worker can serve share a lane. laneOf in libs/workers draws the same lines.
CREATE FUNCTION run_lane(artifact_id text, size jsonb, max_sharing integer) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(artifact_id, '') || '/' || coalesce(size->>'cpuMillis', '') || '/' || coalesce(size->>'memoryMib', '')
  || '/' || coalesce(max_sharing::text, '');

CREATE INDEX runs_queue ON runs (environment_id, run_lane(artifact_id, size, max_sharing), waiting_since, id)
WHERE status = 'queued';

-- A run's row is rewritten at each step; with room on its page, that touches no index.
ALTER TABLE runs SET (fillfactor = 70);

ALTER TABLE sizes
  ADD CONSTRAINT sizes_figures CHECK (cpu_millis > 0 AND memory_request_mib BETWEEN 1 AND memory_mib),
  ADD CONSTRAINT sizes_default_is_offered CHECK (offered OR NOT is_default);
ALTER TABLE projects ADD CONSTRAINT projects_quota_is_whole CHECK ((quota_cpu_millis IS NULL) = (quota_memory_mib IS NULL));
ALTER TABLE environments
  ADD CONSTRAINT environments_replicas CHECK (min_replicas BETWEEN 0 AND max_replicas AND max_replicas > 0 AND concurrency > 0);
ALTER TABLE environment_size_settings ADD CONSTRAINT environment_size_is_one_thing CHECK (size_name IS NULL OR NOT pinned);
ALTER TABLE deployments
  ADD CONSTRAINT deployments_ended CHECK ((ended_at IS NULL) = (status IN ('rolling_out', 'active'))),
  ADD CONSTRAINT deployments_activated CHECK (status <> 'active' OR activated_at IS NOT NULL),
  ADD CONSTRAINT deployments_failed CHECK ((status = 'failed') = (error IS NOT NULL));
ALTER TABLE workers
  ADD CONSTRAINT workers_exited CHECK ((status = 'exited') = (exited_at IS NOT NULL) AND (exited_at IS NULL) = (exit IS NULL)),
  ADD CONSTRAINT workers_side CHECK ((role = 'side') = (placement IS NOT NULL));
ALTER TABLE runs
  ADD CONSTRAINT runs_ended CHECK ((ended_at IS NULL) = (status IN ('queued', 'running', 'held'))),
  ADD CONSTRAINT runs_failed CHECK ((status = 'failed') = (error IS NOT NULL)),
  -- A run that was cancelled or timed out keeps its worker until that has let go.
  ADD CONSTRAINT runs_worker CHECK (status IN ('failed', 'cancelled') OR (status = 'running') = (worker_id IS NOT NULL));
ALTER TABLE attempts ADD CONSTRAINT attempts_ended CHECK ((ended_at IS NULL) = (end_reason IS NULL));
ALTER TABLE steps
  ADD CONSTRAINT steps_settled CHECK ((position IS NOT NULL) = (status IN ('completed', 'failed', 'unknown_outcome')));

-- The starting catalogue and plan.
INSERT INTO sizes (name, label, cpu_millis, memory_mib, memory_request_mib, is_default) VALUES
  ('micro', 'Micro', 250, 256, 256, false),
  ('small-1x', 'Small 1x', 500, 512, 512, false),
  ('small-2x', 'Small 2x', 1000, 1024, 1024, true),
  ('medium-1x', 'Medium 1x', 1000, 2048, 2048, false),
  ('medium-2x', 'Medium 2x', 2000, 4096, 4096, false);
INSERT INTO plans (name, cpu_millis, memory_mib, max_projects) VALUES ('default', 16000, 32768, 100);
