import { type IdempotencyKey, type Queries, Statement } from '@berthage/platform';
import type { InitialPlacement } from '../submission/place-run';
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
 * idempotency key is taken or whose environment has been deleted.
 */
const INSERT = `
  INSERT INTO runs (id, project_id, environment_id, workflow, input, artifact_id, size, max_sharing, own_sharing, escalated,
    memory_mib, timeout_ms, deadline_at, created_by, idempotency_key, fingerprint, experiment_on, retry_of, key_scope,
    tags, concurrency_key, schedule, parent_id, parent_step, depth,
    status, limit_stage, waiting_for, resume_at, wake_at, has_own_timeout, timeout_left_ms)
  SELECT n.id, e.project_id, e.id, n.workflow, n.input, n."artifactId", coalesce(p.size, n.size), sharing, sharing,
    n.escalated OR p.size IS NOT NULL, n."memoryMib", timeout_ms,
    CASE WHEN is_paused THEN ${NO_DEADLINE} ELSE now() + timeout_ms * interval '1 ms' END, n."createdBy",
    n.key, n.fingerprint, n."experimentOn", n."retryOf", n."keyScope",
    n.tags, n."concurrencyKey", n.schedule, n."parentId", n."parentStep", coalesce(n.depth, 0),
    first.status, CASE WHEN first.status = 'limited' THEN 'key'::limit_stage END, CASE WHEN later IS NOT NULL THEN 'time'::awaited END,
    later, later, n."timeoutMs" IS NOT NULL, CASE WHEN is_paused THEN timeout_ms END
  FROM n
  CROSS JOIN LATERAL (SELECT id, project_id FROM environments WHERE id = n."environmentId" AND deleted_at IS NULL LIMIT 1) e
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
      first.status <> 'queued' AND n."timeoutMs" IS NULL) AS clock(later, timeout_ms, is_paused)
  ON CONFLICT (created_by, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
  RETURNING id, project_id, created_at AS "createdAt", wake_at AS "wakeAt", status = 'limited' AS "isLimited",
    size IS NOT NULL OR max_sharing IS NOT NULL AS "needsSideWorker"`;

/** The one change that does not go through `Access.change`, so the statement writes the audit entries itself. */
export const SUBMIT_RUNS = new Statement<{ runs: string }, InsertedRun>(
  'submit-runs',
  `
    WITH n AS (${NEW_RUNS}), inserted AS (${INSERT}), audited AS (
      INSERT INTO audit_entries (id, org_id, project_id, actor, user_id, credential_id, address, request_id, action, target)
      SELECT n."auditId", n."orgId", i.project_id, n.actor, n."userId", n."createdBy", n.address, n."requestId", 'submit_run', n.id
      FROM n JOIN inserted i ON i.id = n.id)
    SELECT id, "createdAt", "wakeAt", "isLimited", "needsSideWorker" FROM inserted`,
);

const INSERT_RUNS = new Statement<{ runs: string }, InsertedRun>(
  'insert-runs',
  `WITH n AS (${NEW_RUNS}), inserted AS (${INSERT}) SELECT id, "createdAt", "wakeAt", "isLimited", "needsSideWorker" FROM inserted`,
);

export function insertRuns(tx: Queries, runs: readonly NewRunRow[]): Promise<InsertedRun[]> {
  return INSERT_RUNS.rows(tx, { runs: JSON.stringify(runs) });
}
