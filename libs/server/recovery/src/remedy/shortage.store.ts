import { type Queries, Statement } from '@berthage/platform';
import { USUAL_PERCENT } from './choose-remedy';

/**
 * A run needs the worker's base and its own memory, or more than the limit at which it was killed alone. One that is
 * still going counts as light, and one that was killed among others at what it held then.
 */
const USUAL_NEED = new Statement<
  { projectId: string; environmentId: string; heavyRunId: string | null; heavyMib: number; share: number },
  { usualMib: number }
>(
  'usual-memory-need',
  `WITH recent AS (
     SELECT id FROM (
       SELECT id, environment_id, attempt FROM runs WHERE project_id = @projectId ORDER BY id DESC LIMIT 5000) newest
     WHERE environment_id = @environmentId AND attempt > 0 ORDER BY id DESC LIMIT 500
   )
   SELECT coalesce(percentile_disc(@share::float8) WITHIN GROUP (ORDER BY need.mib), @heavyMib::int)::float8 AS "usualMib"
   FROM recent, LATERAL (
     SELECT max(CASE
       WHEN run_id = @heavyRunId THEN @heavyMib::int
       WHEN end_reason IN ('oom', 'oom_suspected') AND runs_on_worker = 1 THEN peak_memory_mib + 1::bigint
       ELSE least(peak_memory_mib, coalesce(base_memory_mib, 0)::bigint + coalesce(own_memory_mib, 0)) END) AS mib
     FROM attempts WHERE run_id = recent.id) need`,
);

/** `Shortage.usualMib`, from the environment's latest runs. */
export async function findUsualNeed(
  db: Queries,
  where: { projectId: string; environmentId: string; heavyRunId: string | null; heavyMib: number },
): Promise<number> {
  return (await USUAL_NEED.one(db, { ...where, share: USUAL_PERCENT / 100 })).usualMib;
}

const HIGHEST_KILL = new Statement<{ incidentId: string }, { limitMib: number | null; canGrow: boolean }>(
  'highest-kill-of-incident',
  `SELECT max((d.size->>'memoryMib')::int) AS "limitMib",
     coalesce(bool_or('grow' = ANY(w.features)), false) AS "canGrow"
   FROM incident_deaths d LEFT JOIN workers w ON w.id = d.worker_id
   WHERE d.incident_id = @incidentId AND d.exit->>'verdict' IN ('oom', 'oom_suspected')`,
);

/** The highest limit at which one of an incident's workers ran out of memory. */
export function findHighestKill(
  db: Queries,
  incidentId: string,
): Promise<{ limitMib: number | null; canGrow: boolean }> {
  return HIGHEST_KILL.one(db, { incidentId });
}
