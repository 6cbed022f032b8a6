import type { Tick } from '@berthage/contracts';
import { type HotPath, newId, type Queries, type Rows, Statement } from '@berthage/platform';

export function listSchedules(db: Queries, environmentId: string): Promise<Omit<Rows.Schedule, 'input'>[]> {
  return db.schedule.findMany({ where: { environmentId }, omit: { input: true } });
}

export function countSchedules(db: Queries, environmentId: string): Promise<number> {
  return db.schedule.count({ where: { environmentId } });
}

export function findSchedule(db: Queries, environmentId: string, name: string): Promise<Rows.Schedule | null> {
  return db.schedule.findUnique({ where: { environmentId_name: { environmentId, name } } });
}

const LOCK_SCHEDULE = new Statement<{ environmentId: string; name: string }>(
  'lock-schedule',
  'SELECT FROM schedules WHERE environment_id = @environmentId AND name = @name FOR UPDATE',
);

/**
 * Locks a schedule for a change. This waits for any tick that is being made, so that the change cannot make that tick
 * due again.
 */
export async function lockSchedule(tx: Queries, environmentId: string, name: string): Promise<Rows.Schedule | null> {
  await LOCK_SCHEDULE.execute(tx, { environmentId, name });
  return findSchedule(tx, environmentId, name);
}

export function saveSchedule(
  tx: Queries,
  schedule: Omit<Rows.Schedule, 'id' | 'lastTick' | 'createdAt'>,
): Promise<Rows.Schedule> {
  const { environmentId, name, cron, timezone, workflow, input, overlap, nextAt } = schedule;
  const update = { cron, timezone, workflow, input, overlap, nextAt };
  return tx.schedule.upsert({
    where: { environmentId_name: { environmentId, name } },
    create: { id: newId('sch'), environmentId, name, ...update },
    update,
  });
}

export async function deleteSchedule(tx: Queries, id: string): Promise<void> {
  await tx.schedule.delete({ where: { id } });
}

export interface DueSchedule {
  id: string;
  projectId: string;
  environmentId: string;
  environment: string;
}

/**
 * Finds the schedules that are due. Projects take turns, so that one with a thousand schedules for midnight does not
 * make the others late.
 */
const DUE_SCHEDULES = new Statement<{ limit: number }, DueSchedule>(
  'due-schedules',
  `
  SELECT s.id, e.project_id AS "projectId", e.id AS "environmentId", e.name AS environment
  FROM schedules s, LATERAL (SELECT id, project_id, name FROM environments WHERE id = s.environment_id LIMIT 1) e
  WHERE s.next_at <= now()
  ORDER BY row_number() OVER (PARTITION BY e.project_id ORDER BY s.next_at), s.next_at LIMIT @limit::int`,
);

export function dueSchedules(hotPath: HotPath, limit: number): Promise<DueSchedule[]> {
  return hotPath.run(DUE_SCHEDULES, { limit });
}

const LOCK_DUE_SCHEDULE = new Statement<{ id: string }, { now: Date }>(
  'lock-due-schedule',
  'SELECT now() FROM schedules WHERE id = @id AND next_at <= now() FOR UPDATE SKIP LOCKED',
);

/**
 * Locks a due schedule. Undefined if another server has made this tick, or is making it. `now` is the database's time.
 */
export async function lockIfDue(tx: Queries, id: string): Promise<{ schedule: Rows.Schedule; now: Date } | undefined> {
  const due = await LOCK_DUE_SCHEDULE.first(tx, { id });
  return due && { schedule: await tx.schedule.findUniqueOrThrow({ where: { id } }), now: due.now };
}

export async function recordTick(tx: Queries, id: string, lastTick: Tick, nextAt: Date): Promise<void> {
  await tx.schedule.updateMany({ where: { id }, data: { lastTick, nextAt } });
}
