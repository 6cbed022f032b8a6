-- CreateEnum
CREATE TYPE "role" AS ENUM ('viewer', 'developer', 'admin', 'owner');

-- CreateEnum
CREATE TYPE "credential_kind" AS ENUM ('personal_key', 'session', 'service_token');

-- CreateEnum
CREATE TYPE "link_purpose" AS ENUM ('sign_in', 'password_reset');

-- CreateEnum
CREATE TYPE "device_login_status" AS ENUM ('pending', 'approved', 'denied');

-- CreateEnum
CREATE TYPE "audit_outcome" AS ENUM ('done', 'refused');

-- CreateEnum
CREATE TYPE "deployment_reason" AS ENUM ('deploy', 'promote', 'rollback', 'resize', 'secrets', 'start');

-- CreateEnum
CREATE TYPE "deployment_status" AS ENUM ('rolling_out', 'active', 'superseded', 'failed', 'stopped');

-- CreateEnum
CREATE TYPE "size_source" AS ENUM ('environment', 'project', 'last_deployed', 'default');

-- CreateEnum
CREATE TYPE "hosting" AS ENUM ('managed', 'customer', 'serverless');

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

-- CreateEnum
CREATE TYPE "delivery_status" AS ENUM ('pending', 'delivered', 'failed');

-- CreateEnum
CREATE TYPE "worker_status" AS ENUM ('starting', 'ready', 'draining', 'parked', 'exited');

-- CreateEnum
CREATE TYPE "worker_role" AS ENUM ('main', 'side');

-- CreateTable
CREATE TABLE "users" (
    "id" TEXT NOT NULL,
    "email" TEXT,
    "name" TEXT NOT NULL,
    "operator" BOOLEAN NOT NULL DEFAULT false,
    "password_hash" TEXT,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "users_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "identities" (
    "issuer" TEXT NOT NULL,
    "subject" TEXT NOT NULL,
    "user_id" TEXT NOT NULL,

    CONSTRAINT "identities_pkey" PRIMARY KEY ("issuer","subject")
);

-- CreateTable
CREATE TABLE "organizations" (
    "id" TEXT NOT NULL,
    "slug" TEXT NOT NULL,
    "plan_name" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "suspended_at" TIMESTAMPTZ(3),
    "deleted_at" TIMESTAMPTZ(3),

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
CREATE TABLE "invitations" (
    "id" TEXT NOT NULL,
    "org_id" TEXT NOT NULL,
    "project_id" TEXT,
    "email" TEXT NOT NULL,
    "role" "role" NOT NULL,
    "token_hash" TEXT NOT NULL,
    "created_by" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "expires_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "invitations_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "credentials" (
    "id" TEXT NOT NULL,
    "kind" "credential_kind" NOT NULL,
    "name" TEXT NOT NULL,
    "token_hash" TEXT NOT NULL,
    "hint" TEXT NOT NULL,
    "user_id" TEXT,
    "created_by" TEXT NOT NULL,
    "org_id" TEXT,
    "max_role" "role",
    "project_id" TEXT,
    "environment_id" TEXT,
    "environment" TEXT,
    "scopes" TEXT[] DEFAULT ARRAY[]::TEXT[],
    "trust_id" TEXT,
    "exchanged_for" TEXT,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "expires_at" TIMESTAMPTZ(3),
    "last_used_at" TIMESTAMPTZ(3),
    "revoked_at" TIMESTAMPTZ(3),

    CONSTRAINT "credentials_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "trusts" (
    "id" TEXT NOT NULL,
    "org_id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT,
    "environment" TEXT,
    "name" TEXT NOT NULL,
    "issuer" TEXT NOT NULL,
    "audience" TEXT NOT NULL,
    "claims" JSONB NOT NULL,
    "scopes" TEXT[],
    "token_lifetime_ms" INTEGER NOT NULL,
    "created_by" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "trusts_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "user_links" (
    "token_hash" TEXT NOT NULL,
    "purpose" "link_purpose" NOT NULL,
    "user_id" TEXT NOT NULL,
    "expires_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "user_links_pkey" PRIMARY KEY ("token_hash")
);

-- CreateTable
CREATE TABLE "device_logins" (
    "user_code" TEXT NOT NULL,
    "device_code_hash" TEXT NOT NULL,
    "key_name" TEXT NOT NULL,
    "address" TEXT NOT NULL,
    "status" "device_login_status" NOT NULL DEFAULT 'pending',
    "user_id" TEXT,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "expires_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "device_logins_pkey" PRIMARY KEY ("user_code")
);

-- CreateTable
CREATE TABLE "throttles" (
    "key" TEXT NOT NULL,
    "tries" INTEGER NOT NULL,
    "ends_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "throttles_pkey" PRIMARY KEY ("key")
);

-- CreateTable
CREATE TABLE "audit_entries" (
    "id" TEXT NOT NULL,
    "org_id" TEXT,
    "project_id" TEXT,
    "actor" TEXT NOT NULL,
    "user_id" TEXT,
    "credential_id" TEXT,
    "address" TEXT NOT NULL,
    "request_id" TEXT NOT NULL,
    "action" TEXT NOT NULL,
    "outcome" "audit_outcome" NOT NULL DEFAULT 'done',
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
    "price_micros_per_hour" BIGINT,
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
CREATE TABLE "artifacts" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "digest" TEXT NOT NULL,
    "command" TEXT NOT NULL,
    "image" TEXT,
    "install" TEXT,
    "install_secrets" TEXT[] DEFAULT ARRAY[]::TEXT[],
    "packed_bytes" BIGINT NOT NULL,
    "unpacked_bytes" BIGINT NOT NULL,
    "file_count" INTEGER NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "uploaded_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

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
CREATE TABLE "installs" (
    "id" TEXT NOT NULL,
    "artifact_id" TEXT NOT NULL,
    "platform" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "installs_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "install_chunks" (
    "install_id" TEXT NOT NULL,
    "index" INTEGER NOT NULL,
    "data" BYTEA NOT NULL,

    CONSTRAINT "install_chunks_pkey" PRIMARY KEY ("install_id","index")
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
    "held_back_since" TIMESTAMPTZ(3),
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
    "org_id" TEXT NOT NULL,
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
CREATE TABLE "idempotency_keys" (
    "credential_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "fingerprint" TEXT NOT NULL,
    "response" TEXT,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "idempotency_keys_pkey" PRIMARY KEY ("credential_id","key")
);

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
CREATE TABLE "project_keys" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "master_key_id" TEXT NOT NULL,
    "sealed" TEXT NOT NULL,
    "retired" BOOLEAN NOT NULL DEFAULT false,

    CONSTRAINT "project_keys_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "secrets" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT,
    "name" TEXT NOT NULL,
    "sealed" TEXT NOT NULL,
    "created_by" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "replaced_at" TIMESTAMPTZ(3),

    CONSTRAINT "secrets_pkey" PRIMARY KEY ("id")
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
    "base_memory_mib" INTEGER,
    "runs_on_worker" INTEGER,
    "cpu_ms" BIGINT,
    "throttled_ms" BIGINT,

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
CREATE TABLE "worker_samples" (
    "worker_id" TEXT NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL,
    "memory_mib" INTEGER NOT NULL,
    "peak_memory_mib" INTEGER NOT NULL,

    CONSTRAINT "worker_samples_pkey" PRIMARY KEY ("worker_id","at")
);

-- CreateTable
CREATE TABLE "outbox" (
    "id" BIGSERIAL NOT NULL,
    "project_id" TEXT NOT NULL,
    "type" TEXT NOT NULL,
    "subject_id" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "outbox_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "webhooks" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "url" TEXT NOT NULL,
    "events" TEXT[],
    "sealed_secret" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "webhooks_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "webhook_deliveries" (
    "id" TEXT NOT NULL,
    "webhook_id" TEXT NOT NULL,
    "body" TEXT NOT NULL,
    "status" "delivery_status" NOT NULL DEFAULT 'pending',
    "tries" INTEGER NOT NULL DEFAULT 0,
    "attempts" JSONB NOT NULL DEFAULT '[]',
    "next_attempt_at" TIMESTAMPTZ(3) DEFAULT CURRENT_TIMESTAMP,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "webhook_deliveries_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "workers" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "hosting" "hosting" NOT NULL DEFAULT 'managed',
    "deployment_id" TEXT,
    "artifact_id" TEXT,
    "size" JSONB,
    "role" "worker_role" NOT NULL,
    "placement" JSONB,
    "status" "worker_status" NOT NULL,
    "token_hash" TEXT NOT NULL,
    "runtime_id" TEXT,
    "credential_id" TEXT,
    "name" TEXT,
    "instance" TEXT,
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
    "parked_at" TIMESTAMPTZ(3),
    "exited_at" TIMESTAMPTZ(3),
    "exit" JSONB,
    "peak_memory_mib" INTEGER,
    "runs_at_exit" INTEGER,

    CONSTRAINT "workers_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "endpoints" (
    "environment_id" TEXT NOT NULL,
    "url" TEXT NOT NULL,
    "timeout_ms" INTEGER NOT NULL,
    "sealed_secret" TEXT NOT NULL,
    "updated_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "endpoints_pkey" PRIMARY KEY ("environment_id")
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

-- CreateIndex
CREATE UNIQUE INDEX "users_email_key" ON "users"("email");

-- CreateIndex
CREATE INDEX "identities_user_id_idx" ON "identities"("user_id");

-- CreateIndex
CREATE UNIQUE INDEX "organizations_slug_key" ON "organizations"("slug") WHERE (deleted_at IS NULL);

-- CreateIndex
CREATE INDEX "roles_org_id_idx" ON "roles"("org_id");

-- CreateIndex
CREATE UNIQUE INDEX "roles_user_id_project_id_key" ON "roles"("user_id", "project_id");

-- CreateIndex
CREATE UNIQUE INDEX "roles_user_id_org_id_key" ON "roles"("user_id", "org_id") WHERE (project_id IS NULL);

-- CreateIndex
CREATE UNIQUE INDEX "invitations_token_hash_key" ON "invitations"("token_hash");

-- CreateIndex
CREATE INDEX "invitations_org_id_id_idx" ON "invitations"("org_id", "id");

-- CreateIndex
CREATE UNIQUE INDEX "credentials_token_hash_key" ON "credentials"("token_hash");

-- CreateIndex
CREATE UNIQUE INDEX "credentials_exchanged_for_key" ON "credentials"("exchanged_for");

-- CreateIndex
CREATE INDEX "credentials_user_id_idx" ON "credentials"("user_id");

-- CreateIndex
CREATE INDEX "credentials_org_id_project_id_idx" ON "credentials"("org_id", "project_id");

-- CreateIndex
CREATE INDEX "credentials_expires_at_idx" ON "credentials"("expires_at");

-- CreateIndex
CREATE INDEX "credentials_revoked_at_idx" ON "credentials"("revoked_at");

-- CreateIndex
CREATE INDEX "trusts_org_id_project_id_idx" ON "trusts"("org_id", "project_id");

-- CreateIndex
CREATE INDEX "user_links_user_id_idx" ON "user_links"("user_id");

-- CreateIndex
CREATE UNIQUE INDEX "device_logins_device_code_hash_key" ON "device_logins"("device_code_hash");

-- CreateIndex
CREATE INDEX "audit_entries_org_id_id_idx" ON "audit_entries"("org_id", "id");

-- CreateIndex
CREATE INDEX "audit_entries_besides_runs" ON "audit_entries"("org_id", "id") WHERE (action <> 'submit_run'::text);

-- CreateIndex
CREATE UNIQUE INDEX "sizes_is_default_key" ON "sizes"("is_default") WHERE (is_default);

-- CreateIndex
CREATE UNIQUE INDEX "artifacts_project_id_digest_key" ON "artifacts"("project_id", "digest");

-- CreateIndex
CREATE UNIQUE INDEX "installs_artifact_id_platform_key" ON "installs"("artifact_id", "platform");

-- CreateIndex
CREATE INDEX "deployments_project_id_id_idx" ON "deployments"("project_id", "id");

-- CreateIndex
CREATE INDEX "deployments_artifact_id_idx" ON "deployments"("artifact_id");

-- CreateIndex
CREATE INDEX "deployments_under_way" ON "deployments"("environment_id") WHERE ((ended_at IS NULL) AND ((status = 'rolling_out'::deployment_status) OR (held_back_since IS NOT NULL)));

-- CreateIndex
CREATE UNIQUE INDEX "deployments_environment_id_number_key" ON "deployments"("environment_id", "number");

-- CreateIndex
CREATE UNIQUE INDEX "deployments_environment_id_status_key" ON "deployments"("environment_id", "status") WHERE (ended_at IS NULL);

-- CreateIndex
CREATE INDEX "reservations_environment_id_idx" ON "reservations"("environment_id");

-- CreateIndex
CREATE INDEX "usage_rollups_hour_idx" ON "usage_rollups"("hour");

-- CreateIndex
CREATE INDEX "peak_rollups_hour_idx" ON "peak_rollups"("hour");

-- CreateIndex
CREATE INDEX "worker_rollups_hour_idx" ON "worker_rollups"("hour");

-- CreateIndex
CREATE INDEX "worker_rollups_org_id_hour_idx" ON "worker_rollups"("org_id", "hour");

-- CreateIndex
CREATE INDEX "worker_rollups_project_id_hour_idx" ON "worker_rollups"("project_id", "hour");

-- CreateIndex
CREATE INDEX "idempotency_keys_created_at_idx" ON "idempotency_keys"("created_at");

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
CREATE INDEX "project_keys_project_id_idx" ON "project_keys"("project_id");

-- CreateIndex
CREATE INDEX "secrets_project_id_idx" ON "secrets"("project_id");

-- CreateIndex
CREATE INDEX "secrets_replaced_at_idx" ON "secrets"("replaced_at") WHERE (replaced_at IS NOT NULL);

-- CreateIndex
CREATE UNIQUE INDEX "secrets_project_id_name_key" ON "secrets"("project_id", "name") WHERE ((environment_id IS NULL) AND (replaced_at IS NULL));

-- CreateIndex
CREATE UNIQUE INDEX "secrets_environment_id_name_key" ON "secrets"("environment_id", "name") WHERE (replaced_at IS NULL);

-- CreateIndex
CREATE INDEX "incidents_project_id_id_idx" ON "incidents"("project_id", "id");

-- CreateIndex
CREATE INDEX "incidents_environment_id_idx" ON "incidents"("environment_id");

-- CreateIndex
CREATE INDEX "incident_deaths_incident_id_at_idx" ON "incident_deaths"("incident_id", "at");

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
CREATE INDEX "worker_samples_at_idx" ON "worker_samples"("at");

-- CreateIndex
CREATE INDEX "webhooks_project_id_id_idx" ON "webhooks"("project_id", "id");

-- CreateIndex
CREATE INDEX "webhook_deliveries_webhook_id_id_idx" ON "webhook_deliveries"("webhook_id", "id");

-- CreateIndex
CREATE INDEX "webhook_deliveries_due" ON "webhook_deliveries"("webhook_id", "next_attempt_at") WHERE (next_attempt_at IS NOT NULL);

-- CreateIndex
CREATE INDEX "webhook_deliveries_created_at_idx" ON "webhook_deliveries"("created_at");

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
CREATE INDEX "workers_parked" ON "workers"("environment_id") WHERE (parked_at IS NOT NULL);

-- CreateIndex
CREATE INDEX "worker_logs_environment_id_id_idx" ON "worker_logs"("environment_id", "id");

-- AddForeignKey
ALTER TABLE "identities" ADD CONSTRAINT "identities_user_id_fkey" FOREIGN KEY ("user_id") REFERENCES "users"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "organizations" ADD CONSTRAINT "organizations_plan_name_fkey" FOREIGN KEY ("plan_name") REFERENCES "plans"("name") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "roles" ADD CONSTRAINT "roles_user_id_fkey" FOREIGN KEY ("user_id") REFERENCES "users"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "roles" ADD CONSTRAINT "roles_org_id_fkey" FOREIGN KEY ("org_id") REFERENCES "organizations"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "invitations" ADD CONSTRAINT "invitations_org_id_fkey" FOREIGN KEY ("org_id") REFERENCES "organizations"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "credentials" ADD CONSTRAINT "credentials_user_id_fkey" FOREIGN KEY ("user_id") REFERENCES "users"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "credentials" ADD CONSTRAINT "credentials_org_id_fkey" FOREIGN KEY ("org_id") REFERENCES "organizations"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "trusts" ADD CONSTRAINT "trusts_org_id_fkey" FOREIGN KEY ("org_id") REFERENCES "organizations"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "user_links" ADD CONSTRAINT "user_links_user_id_fkey" FOREIGN KEY ("user_id") REFERENCES "users"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "device_logins" ADD CONSTRAINT "device_logins_user_id_fkey" FOREIGN KEY ("user_id") REFERENCES "users"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "artifacts" ADD CONSTRAINT "artifacts_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "artifact_chunks" ADD CONSTRAINT "artifact_chunks_artifact_id_fkey" FOREIGN KEY ("artifact_id") REFERENCES "artifacts"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "installs" ADD CONSTRAINT "installs_artifact_id_fkey" FOREIGN KEY ("artifact_id") REFERENCES "artifacts"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "install_chunks" ADD CONSTRAINT "install_chunks_install_id_fkey" FOREIGN KEY ("install_id") REFERENCES "installs"("id") ON DELETE CASCADE ON UPDATE CASCADE;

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
ALTER TABLE "projects" ADD CONSTRAINT "projects_org_id_fkey" FOREIGN KEY ("org_id") REFERENCES "organizations"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "environments" ADD CONSTRAINT "environments_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "project_keys" ADD CONSTRAINT "project_keys_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "secrets" ADD CONSTRAINT "secrets_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "secrets" ADD CONSTRAINT "secrets_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "incidents" ADD CONSTRAINT "incidents_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "incident_deaths" ADD CONSTRAINT "incident_deaths_incident_id_fkey" FOREIGN KEY ("incident_id") REFERENCES "incidents"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "incident_runs" ADD CONSTRAINT "incident_runs_incident_id_fkey" FOREIGN KEY ("incident_id") REFERENCES "incidents"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "workflow_placements" ADD CONSTRAINT "workflow_placements_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "webhooks" ADD CONSTRAINT "webhooks_project_id_fkey" FOREIGN KEY ("project_id") REFERENCES "projects"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "webhook_deliveries" ADD CONSTRAINT "webhook_deliveries_webhook_id_fkey" FOREIGN KEY ("webhook_id") REFERENCES "webhooks"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "workers" ADD CONSTRAINT "workers_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "endpoints" ADD CONSTRAINT "endpoints_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE;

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
ALTER TABLE credentials ADD CONSTRAINT credentials_holder CHECK (
  CASE WHEN kind = 'service_token'
    THEN user_id IS NULL AND org_id IS NOT NULL AND project_id IS NOT NULL AND cardinality(scopes) > 0
    ELSE user_id IS NOT NULL AND project_id IS NULL END
  AND (environment_id IS NULL) = (environment IS NULL));
ALTER TABLE roles ADD CONSTRAINT roles_no_project_owner CHECK (project_id IS NULL OR role <> 'owner');
ALTER TABLE device_logins ADD CONSTRAINT device_logins_decided CHECK ((status = 'pending') = (user_id IS NULL));
ALTER TABLE workers ADD CONSTRAINT workers_unmanaged CHECK (hosting = 'managed' OR (deployment_id IS NULL AND size IS NULL));
ALTER TABLE webhook_deliveries ADD CONSTRAINT deliveries_pending CHECK ((status = 'pending') = (next_attempt_at IS NOT NULL));

-- The audit log is append-only. Retention may delete what is older than its shortest setting, and a run's entry once the run has gone.
CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP = 'DELETE' THEN
    IF OLD.created_at < now() - interval '30 days' THEN RETURN OLD; END IF;
    IF OLD.action = 'submit_run' AND NOT EXISTS (SELECT FROM runs WHERE id = OLD.target) THEN RETURN OLD; END IF;
  END IF;
  RAISE EXCEPTION 'The audit log is append-only';
END $$;
CREATE TRIGGER audit_entries_append_only BEFORE UPDATE OR DELETE ON audit_entries
  FOR EACH ROW EXECUTE FUNCTION refuse_audit_change();
CREATE TRIGGER audit_entries_no_truncate BEFORE TRUNCATE ON audit_entries EXECUTE FUNCTION refuse_audit_change();

-- Triggers catch every path to an event, and add no statement to the hot path: a run that goes well never calls this.
CREATE FUNCTION note_in_outbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM webhooks WHERE project_id = NEW.project_id AND TG_ARGV[0] = ANY(events)) THEN
    INSERT INTO outbox (project_id, type, subject_id) VALUES (NEW.project_id, TG_ARGV[0], NEW.id);
  END IF;
  RETURN NULL;
END $$;

CREATE TRIGGER run_failed AFTER UPDATE OF status ON runs FOR EACH ROW
WHEN (NEW.status = 'failed' AND OLD.status <> 'failed') EXECUTE FUNCTION note_in_outbox('run.failed');
CREATE TRIGGER run_held AFTER UPDATE OF status ON runs FOR EACH ROW
WHEN (NEW.status = 'held' AND OLD.status <> 'held') EXECUTE FUNCTION note_in_outbox('run.held');
CREATE TRIGGER incident_opened AFTER INSERT ON incidents FOR EACH ROW EXECUTE FUNCTION note_in_outbox('incident.opened');
CREATE TRIGGER rollout_finished AFTER UPDATE OF status ON deployments FOR EACH ROW
WHEN (OLD.status = 'rolling_out' AND NEW.status <> 'rolling_out') EXECUTE FUNCTION note_in_outbox('rollout.finished');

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

-- The starting catalogue and plan.
INSERT INTO sizes (name, label, cpu_millis, memory_mib, memory_request_mib, is_default) VALUES
  ('micro', 'Micro', 250, 256, 256, false),
  ('small-1x', 'Small 1x', 500, 512, 512, false),
  ('small-2x', 'Small 2x', 1000, 1024, 1024, true),
  ('medium-1x', 'Medium 1x', 1000, 2048, 2048, false),
  ('medium-2x', 'Medium 2x', 2000, 4096, 4096, false);
INSERT INTO plans (name, cpu_millis, memory_mib, max_projects) VALUES ('default', 16000, 32768, 100);

INSERT INTO usage_watermark (exited_until) VALUES ('epoch');
