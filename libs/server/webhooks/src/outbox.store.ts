import type { DeploymentError, DeploymentStatus, RunError, WebhookEvent, WebhookEventType } from '@berthage/contracts';
import { newId, type Queries, type Rows } from '@berthage/platform';
import { SUMMARY_PARTS, toIncidentSummary } from '@berthage/recovery';

export const RELAY_BATCH = 100;

type Event = Omit<Rows.OutboxEvent, 'id' | 'type'> & { type: WebhookEventType };

/** Turns the oldest events into a delivery for each webhook that wants them. Says how many it took. */
export async function relayOutbox(tx: Queries): Promise<number> {
  const events = await tx.$queryRaw<Event[]>`
    WITH taken AS (
      DELETE FROM outbox WHERE id = ANY(ARRAY(SELECT id FROM outbox ORDER BY id LIMIT ${RELAY_BATCH} FOR UPDATE SKIP LOCKED))
      RETURNING *)
    SELECT project_id AS "projectId", type, subject_id AS "subjectId", created_at AS "createdAt" FROM taken ORDER BY id`;

  for (const event of events) {
    const { type, projectId, createdAt } = event;
    const data = await dataOf(tx, event);
    if (data === undefined) continue;
    const webhooks = await tx.$queryRaw<{ id: string }[]>`
      SELECT id FROM webhooks WHERE project_id = ${projectId} AND ${type} = ANY(events) FOR KEY SHARE`;
    const body = JSON.stringify({ type, timestamp: createdAt, data });
    await tx.webhookDelivery.createMany({
      data: webhooks.map(({ id }) => ({ id: newId('msg'), webhookId: id, body })),
    });
  }
  return events.length;
}

/** Undefined if there is no longer anything to say. No payload and no log line is sent out. */
async function dataOf(
  db: Queries,
  { type, projectId, subjectId: id }: Event,
): Promise<WebhookEvent['data'] | undefined> {
  if (type === 'incident.opened') {
    const row = await db.incident.findUnique({ where: { id }, include: SUMMARY_PARTS });
    if (row === null) return undefined;
    const { id: incidentId, createdAt, ...summary } = toIncidentSummary(row);
    return { incidentId, ...summary };
  }

  if (type === 'rollout.finished') {
    const row = await db.deployment.findUnique({ where: { id }, include: { environment: true } });
    if (row === null) return undefined;
    const error = row.error as DeploymentError | null;
    return {
      projectId,
      environment: row.environment.name,
      deploymentId: id,
      reason: row.reason,
      // It may have been replaced since.
      status: row.activatedAt ? 'active' : (row.status as Exclude<DeploymentStatus, 'rolling_out'>),
      error: error && { code: error.code, message: error.message },
    };
  }

  const [run] = await db.$queryRaw<{ environment: string; workflow: string; error: string | null }[]>`
    SELECT e.name AS environment, r.workflow, r.error FROM runs r JOIN environments e ON e.id = r.environment_id WHERE r.id = ${id}`;
  if (run === undefined) return undefined;
  const ofRun = { projectId, environment: run.environment, runId: id, workflow: run.workflow };
  if (type === 'run.failed') {
    const { stack, ...error } = JSON.parse(run.error ?? '{}') as RunError;
    return { ...ofRun, error };
  }
  const calls = await db.$queryRaw<Record<'stepId' | 'name' | 'idempotencyKey', string>[]>`
    SELECT index::text AS "stepId", name, key AS "idempotencyKey" FROM steps
    WHERE run_id = ${id} AND status = 'held' ORDER BY index LIMIT 100`;
  return calls.length > 0 ? { ...ofRun, calls } : undefined;
}
