import type { FixProgress } from '@berthage/contracts';
import { type NoParameters, type Queries, type Rows, Statement } from '@berthage/platform';

export type FixRecord = Omit<Rows.IncidentFix, 'skipped'> & Pick<FixProgress, 'skipped'>;

export async function findFix(db: Queries, incidentId: string): Promise<FixRecord | null> {
  return (await db.incidentFix.findUnique({ where: { incidentId } })) as FixRecord | null;
}

export async function saveFix(tx: Queries, fix: FixRecord): Promise<void> {
  await tx.incidentFix.upsert({ where: { incidentId: fix.incidentId }, create: fix, update: fix });
}

const DUE_FIXES = new Statement<NoParameters, { id: string }>(
  'due-incident-fixes',
  `SELECT i.id FROM incident_fixes f JOIN incidents i ON i.id = f.incident_id
   WHERE f.is_waiting AND NOT EXISTS (
     SELECT FROM deployments WHERE environment_id = i.environment_id AND ended_at IS NULL AND status = 'rolling_out')
   ORDER BY f.requested_at LIMIT 100`,
);

/** The incidents whose fix was waiting for a rollout that has now succeeded or failed. */
export async function findIncidentsWithDueFix(db: Queries): Promise<string[]> {
  return (await DUE_FIXES.rows(db, {})).map(({ id }) => id);
}

/** The rollout that decides a fix: the one that it waited for, or the first after that one which was not superseded midway. */
export function findDecidingRollout(
  db: Queries,
  environmentId: string,
  fromNumber: number,
): Promise<Rows.Deployment | null> {
  return db.deployment.findFirst({
    where: { environmentId, number: { gte: fromNumber }, NOT: { status: 'superseded', activatedAt: null } },
    orderBy: { number: 'asc' },
  });
}

const STALE_WORKERS = new Statement<{ environmentId: string }, { id: string }>(
  'workers-started-below-ceiling',
  `SELECT w.id FROM workers w
     JOIN environment_size_settings e ON e.environment_id = w.environment_id
     JOIN sizes ceiling ON ceiling.name = e.escalation_size
   WHERE w.environment_id = @environmentId AND w.exited_at IS NULL AND w.role = 'main' AND w.status <> 'draining'
     AND 'grow' = ANY(w.features) AND ceiling.memory_mib > (w.size->>'memoryMib')::int
     AND w.heap_ceiling IS DISTINCT FROM ceiling.name
   LIMIT 1`,
);

/** Whether a worker still takes runs whose heap limit is from before the present ceiling. It is about to be replaced. */
export async function hasStaleWorkers(db: Queries, environmentId: string): Promise<boolean> {
  return (await STALE_WORKERS.first(db, { environmentId })) !== undefined;
}
