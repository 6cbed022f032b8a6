import type { ConfinementGap } from '@berthage/contracts';
import type { Queries } from '../database/database';
import { type NoParameters, Statement } from '../database/statement';

export interface LastPulse {
  ageMs: number;
  /** Of the last pulse that came through the queue. */
  queueAgeMs: number | null;
  waitMs: number;
  confinementGap: ConfinementGap | null;
}

const READ_JOB_PULSE = new Statement<NoParameters, LastPulse>(
  'read-job-pulse',
  `SELECT date_part('epoch', now() - ran_at) * 1000 AS "ageMs",
     date_part('epoch', now() - consumed_at) * 1000 AS "queueAgeMs",
     wait_ms AS "waitMs", confinement_gap AS "confinementGap"
   FROM job_pulse`,
);

export function readJobPulse(db: Queries): Promise<LastPulse | undefined> {
  return READ_JOB_PULSE.first(db, {});
}

const RECORD_JOB_PULSE = new Statement<{ isFromQueue: boolean; waitMs: number; gap: string | null }>(
  'record-job-pulse',
  `INSERT INTO job_pulse AS old (id, ran_at, consumed_at, wait_ms, confinement_gap)
   VALUES (1, now(), CASE WHEN @isFromQueue THEN now() END, @waitMs::float8, @gap::text::jsonb)
   ON CONFLICT (id) DO UPDATE
   SET ran_at = now(), consumed_at = coalesce(excluded.consumed_at, old.consumed_at), wait_ms = excluded.wait_ms,
     confinement_gap = excluded.confinement_gap`,
);

export async function recordJobPulse(
  db: Queries,
  isFromQueue: boolean,
  waitMs: number,
  gap: ConfinementGap | undefined,
): Promise<void> {
  await RECORD_JOB_PULSE.execute(db, { isFromQueue, waitMs, gap: gap ? JSON.stringify(gap) : null });
}
