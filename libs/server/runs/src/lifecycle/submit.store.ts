import { type IdempotencyKey, type Queries, Statement } from '@berthage/platform';
import type { InitialPlacement } from '../submission/place-run';
import { FREE_SLOTS } from './claim.store';
import { DEFAULT_TIMEOUT_MS, NO_DEADLINE } from './run-clocks';

export interface NewRunRow extends InitialPlacement, Partial<IdempotencyKey> {
  id: string;
  environmentId: string;
  workflow: string;
  input: string | null;
  /** Without one it has the default timeout, which leaves out waiting. */
  timeoutMs?: number;
  startAt?: string;
  createdBy: string;
  artifactId?: string | null;
  experimentOn?: string | null;
  retryOf?: string;
  keyScope?: string;
  tags?: string[];
  concurrencyKey?: string | null;
  schedule?: string | null;
  parentId?: string;
  /** Left out for a detached child. */
  parentStep?: number;
  depth?: number;
}

export interface InsertedRun {
  id: string;
  createdAt: Date;
  needsSideWorker: boolean;
  /** Set if it waits for its `startAt`. */
  wakeAt: Date | null;
  /** It needs a place under its workflow's concurrency limits. */
  isLimited: boolean;
}

const NEW_RUNS = `
  SELECT * FROM json_to_recordset(@runs::json) AS n(id text, "environmentId" text, workflow text, input text, "artifactId" text,
    size jsonb, "maxSharing" int, escalated boolean, "rememberedWithinMib" int[], "memoryMib" int, "timeoutMs" bigint,
    "createdBy" text, key text, fingerprint text, "experimentOn" text, "retryOf" text, "keyScope" text,
    tags text[], "concurrencyKey" text, schedule text, "startAt" timestamptz, "parentId" text, "parentStep" int, depth int,
    "auditId" text, "orgId" text, actor text, "userId" text, address text, "requestId" text)`;

/**
 * A new run is `queued`, or `waiting` until its `startAt`, or `limited` until it has a place. Leaves out a run whose
 * environment has been deleted.
 */
const PLACED_RUNS = `
  SELECT n.*, e.project_id, e.concurrency, coalesce(p.size, n.size) AS placed_size, sharing,
    n.escalated OR p.size IS NOT NULL AS is_escalated, first.status, clock.*
  FROM (${NEW_RUNS}) n
  CROSS JOIN LATERAL (SELECT id, project_id, concurrency FROM environments WHERE id = n."environmentId" AND deleted_at IS NULL LIMIT 1) e
  LEFT JOIN LATERAL (
    SELECT size FROM workflow_placements
    WHERE n."rememberedWithinMib" IS NOT NULL AND environment_id = e.id AND workflow = n.workflow AND expires_at > now()
      AND (size->>'memoryMib')::int > n."rememberedWithinMib"[1] AND (size->>'memoryMib')::int <= n."rememberedWithinMib"[2]
    LIMIT 1) p ON true
  CROSS JOIN LATERAL (SELECT CASE WHEN p.size IS NULL THEN n."maxSharing" ELSE 1 END) AS alone(sharing)
  CROSS JOIN LATERAL (
    SELECT CASE WHEN n."startAt" > now() THEN 'waiting'
      WHEN (SELECT true FROM concurrency_limits WHERE environment_id = e.id AND workflow = n.workflow) THEN 'limited'
      ELSE 'queued' END::run_status OFFSET 0) AS first(status)
  CROSS JOIN LATERAL (
    SELECT CASE WHEN first.status = 'waiting' THEN n."startAt" END, coalesce(n."timeoutMs", ${DEFAULT_TIMEOUT_MS}),
      first.status <> 'queued' AND n."timeoutMs" IS NULL) AS clock(later, timeout_ms, is_paused)`;

/** A run of `n` that has one of the `slots` begins as `running`. Leaves out a run whose idempotency key is taken. */
const INSERT = `
  INSERT INTO runs (id, project_id, environment_id, workflow, input, artifact_id, size, max_sharing, own_sharing, escalated,
    memory_mib, timeout_ms, deadline_at, created_by, idempotency_key, fingerprint, experiment_on, retry_of, key_scope,
    tags, concurrency_key, schedule, parent_id, parent_step, depth,
    status, attempt, worker_id, limit_stage, waiting_for, resume_at, wake_at, has_own_timeout, timeout_left_ms)
  SELECT n.id, project_id, "environmentId", workflow, input, coalesce(slots.artifact_id, "artifactId"), placed_size, sharing, sharing,
    is_escalated, "memoryMib", timeout_ms,
    CASE WHEN is_paused THEN ${NO_DEADLINE} ELSE now() + timeout_ms * interval '1 ms' END, "createdBy",
    key, fingerprint, "experimentOn", "retryOf", "keyScope",
    tags, "concurrencyKey", schedule, "parentId", "parentStep", coalesce(depth, 0),
    CASE WHEN worker_id IS NULL THEN status ELSE 'running' END, (worker_id IS NOT NULL)::int, worker_id,
    CASE WHEN status = 'limited' THEN 'key'::limit_stage END, CASE WHEN later IS NOT NULL THEN 'time'::awaited END,
    later, later, "timeoutMs" IS NOT NULL, CASE WHEN is_paused THEN timeout_ms END
  FROM n LEFT JOIN slots ON slots.run_id = n.id
  ON CONFLICT (created_by, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
  RETURNING id, worker_id, created_at AS "createdAt", wake_at AS "wakeAt", status = 'limited' AS "isLimited",
    size IS NOT NULL OR max_sharing IS NOT NULL AS "needsSideWorker"`;

const NO_SLOTS = 'SELECT NULL AS run_id, NULL AS worker_id, NULL AS artifact_id WHERE false';

/** Gives the free slots of each environment to its ordinary runs, the oldest first. */
const SLOTS_OF_CLAIMS = `
  SELECT wanted.ids[row_number() OVER (PARTITION BY wanted.environment_id)] AS run_id, slot.*
  FROM (
    SELECT "environmentId" AS environment_id, min(concurrency) AS concurrency, count(*) AS runs,
      array_agg(id) AS ids, array_agg(workflow) AS workflows
    FROM n WHERE status = 'queued' AND num_nonnulls("artifactId", placed_size, sharing, "memoryMib") = 0
    GROUP BY "environmentId") wanted,
  LATERAL (${FREE_SLOTS}) slot`;

/** A submission is the one change that does not go through `Access.change`, so its statement writes the audit entries itself. */
const AUDIT = `
  INSERT INTO audit_entries (id, org_id, project_id, actor, user_id, credential_id, address, request_id, action, target)
  SELECT "auditId", "orgId", project_id, actor, "userId", "createdBy", address, "requestId", 'submit_run', id
  FROM n JOIN inserted USING (id)`;

const INSERTED = 'id, "createdAt", "wakeAt", "isLimited", "needsSideWorker"';

export const SUBMIT_RUNS = new Statement<{ runs: string }, InsertedRun>(
  'submit-runs',
  `WITH n AS (${PLACED_RUNS}), slots AS (${NO_SLOTS}), inserted AS (${INSERT}), audited AS (${AUDIT})
  SELECT ${INSERTED} FROM inserted`,
);

/** Also makes the `claims` that are waiting. A run that one of them takes is never queued, and begins with its first attempt. */
export const SUBMIT_AND_CLAIM = new Statement<
  { runs: string; claims: string },
  InsertedRun & { workerId: string | null }
>(
  'submit-and-claim',
  `WITH n AS (${PLACED_RUNS}), slots AS (${SLOTS_OF_CLAIMS}), inserted AS (${INSERT}), audited AS (${AUDIT}), opened AS (
    INSERT INTO attempts (run_id, number, worker_id, ordinal, queued_at)
    SELECT run_id, 1, slots.worker_id, received + row_number() OVER (PARTITION BY slots.worker_id), now()
    FROM slots JOIN inserted ON inserted.id = run_id)
  SELECT ${INSERTED}, worker_id AS "workerId" FROM inserted`,
);

const INSERT_RUNS = new Statement<{ runs: string }, InsertedRun>(
  'insert-runs',
  `WITH n AS (${PLACED_RUNS}), slots AS (${NO_SLOTS}), inserted AS (${INSERT}) SELECT ${INSERTED} FROM inserted`,
);

export function insertRuns(tx: Queries, runs: readonly NewRunRow[]): Promise<InsertedRun[]> {
  return INSERT_RUNS.rows(tx, { runs: JSON.stringify(runs) });
}
