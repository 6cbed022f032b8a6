import type { RecoveryPolicy, RunError, Size, Verdict } from '@berthage/contracts';
import { Prisma, type Queries, type Rows } from '@berthage/platform';

export interface OpenStep {
  index: number;
  name: string;
  policy: RecoveryPolicy | null;
  hasCheck: boolean;
}

export { ALONE_AFTER_DEATHS } from './execution/claim.store';

/** The fields of a run that its worker's death can change. */
export interface Standing {
  size: Size | null;
  maxSharing: number | null;
  ownSharing: number | null;
  suspect: boolean;
  escalated: boolean;
  soloTools: string[];
  oomKills: number;
  otherDeaths: number;
  /** Deaths that were not its fault alone, since a step last finished. A managed run counts only those of host pressure. */
  pressureKills: number;
}

export interface InterruptedRun extends Standing {
  id: string;
  /** It was cancelled or timed out, and its worker had not yet let go. */
  hasEnded: boolean;
  isExperiment: boolean;
  incidentId: string | null;
  /** One of its calls is already waiting for a resolution. */
  hasHeldCall: boolean;
  openSteps: OpenStep[];
}

export interface Settlement extends Standing {
  id: string;
  status: 'queued' | 'held' | 'failed' | 'unchanged';
  error: RunError | null;
  charged: boolean;
  steps: { index: number; status: Rows.Step['status']; cutOffError: RunError | null }[];
}

/** Locks first and reads afterwards, so that a write that was in flight is seen whole. */
export async function lockInterruptedRuns(tx: Queries, workerId: string): Promise<InterruptedRun[]> {
  await tx.$executeRaw`SELECT FROM runs WHERE worker_id = ${workerId} ORDER BY id FOR NO KEY UPDATE`;
  return tx.$queryRaw<InterruptedRun[]>`
    SELECT r.id, r.size, r.max_sharing AS "maxSharing", r.own_sharing AS "ownSharing", r.suspect, r.escalated,
      r.solo_tools AS "soloTools", r.oom_kills AS "oomKills", r.other_deaths AS "otherDeaths", r.pressure_kills AS "pressureKills",
      r.ended_at IS NOT NULL AS "hasEnded", r.experiment_on IS NOT NULL AS "isExperiment", r.incident_id AS "incidentId",
      EXISTS (SELECT FROM steps WHERE run_id = r.id AND position IS NULL AND status = 'held') AS "hasHeldCall",
      (SELECT coalesce(json_agg(json_build_object('index', index, 'name', name, 'policy', policy, 'hasCheck', has_check) ORDER BY index), '[]')
       FROM steps WHERE run_id = r.id AND position IS NULL AND status = 'running' AND attempt = r.attempt) AS "openSteps"
    FROM runs r WHERE r.worker_id = ${workerId} ORDER BY r.id`;
}

export interface Death {
  verdict: Verdict;
  peakMemoryMib: number | null;
  incidentId: string | null;
}

/** Ends the attempts, settles their open steps and re-queues or ends the runs. */
export async function applySettlements(
  tx: Queries,
  { verdict, peakMemoryMib, incidentId }: Death,
  settlements: readonly Settlement[],
): Promise<void> {
  const asText = (error: RunError | null): string | null => error && JSON.stringify(error);
  const steps = settlements.flatMap(({ id, steps }) =>
    steps.map((step) => ({ ...step, id, cutOffError: asText(step.cutOffError) })),
  );
  await tx.$executeRaw`
    UPDATE steps s SET status = n.status, interruptions = s.interruptions + 1, cut_off_error = n."cutOffError", position = n.position,
      settled_by = CASE WHEN n.position IS NOT NULL THEN 'policy'::settled_by END, ended_at = CASE WHEN n.position IS NOT NULL THEN now() END
    FROM (
      SELECT *, CASE WHEN status = 'unknown_outcome' THEN (SELECT coalesce(max(position), 0) FROM steps WHERE run_id = id)
        + row_number() OVER (PARTITION BY id, status ORDER BY index) END AS position
      FROM json_to_recordset(${JSON.stringify(steps)}::json) AS (id text, index int, status step_status, "cutOffError" text)) n
    WHERE s.run_id = n.id AND s.index = n.index`;

  const runs = settlements.map(({ steps: _, error, ...run }) => ({
    ...run,
    error: asText(error),
    errorCode: error?.code,
  }));
  const unlessEnded = (value: string, column: string): Prisma.Sql =>
    Prisma.raw(`CASE WHEN n.status = 'unchanged' THEN r.${column} ELSE ${value} END`);
  await tx.$executeRaw`
    WITH changed AS (
      UPDATE runs r SET worker_id = NULL, waiting_since = now(), incident_id = coalesce(${incidentId}, r.incident_id),
        status = ${unlessEnded('n.status::run_status', 'status')},
        error = ${unlessEnded('n.error', 'error')}, error_code = ${unlessEnded('n."errorCode"', 'error_code')},
        ended_at = CASE WHEN n.status = 'failed' THEN now() ELSE r.ended_at END,
        size = n.size, max_sharing = n."maxSharing", own_sharing = n."ownSharing", suspect = n.suspect, escalated = n.escalated,
        solo_tools = n."soloTools", oom_kills = n."oomKills", other_deaths = n."otherDeaths", pressure_kills = n."pressureKills"
      FROM json_to_recordset(${JSON.stringify(runs)}::json) AS n(id text, status text, error text, "errorCode" text, charged boolean,
        size jsonb, "maxSharing" int, "ownSharing" int, suspect boolean, escalated boolean, "soloTools" text[], "oomKills" int,
        "otherDeaths" int, "pressureKills" int)
      WHERE r.id = n.id RETURNING r.id, r.attempt, n.charged)
    UPDATE attempts a SET ended_at = now(), end_reason = ${verdict}::end_reason, charged = c.charged,
      peak_memory_mib = ${peakMemoryMib}::int, runs_on_worker = ${settlements.length}::int
    FROM changed c WHERE a.run_id = c.id AND a.number = c.attempt`;
}
