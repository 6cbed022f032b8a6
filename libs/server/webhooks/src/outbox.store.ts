import type { DeploymentError, DeploymentStatus, RunError, WebhookEvent, WebhookEventType } from '@berthage/contracts';
import { type HotPath, newId, type NoParameters, type Queries, type Rows, Statement } from '@berthage/platform';
import { findIncident, findLatestLeak, toIncidentSummary } from '@berthage/recovery';
import { findGrowth } from '@berthage/workers';
import { lockSubscribedWebhooks } from './webhooks.store';

export const RELAY_BATCH = 100;

type Event = Omit<Rows.OutboxEvent, 'id' | 'type'> & { type: WebhookEventType };

const FIND_WEBHOOK_WORK = new Statement<{ now: Date }, { hasEvents: boolean }>(
  'find-webhook-work',
  `SELECT "hasEvents" FROM (SELECT EXISTS (SELECT FROM outbox) AS "hasEvents") found
   WHERE "hasEvents" OR EXISTS (SELECT FROM webhook_deliveries WHERE next_attempt_at <= @now)`,
);

/** Undefined if there is no event to relay and no delivery is due. */
export async function findWebhookWork(hotPath: HotPath): Promise<{ hasEvents: boolean } | undefined> {
  return (await hotPath.run(FIND_WEBHOOK_WORK, { now: new Date() }))[0];
}

const TAKE_OUTBOX_EVENTS = new Statement<NoParameters, Event>(
  'take-outbox-events',
  `WITH taken AS (
     DELETE FROM outbox
     WHERE id = ANY(ARRAY(SELECT id FROM outbox ORDER BY id LIMIT ${RELAY_BATCH} FOR UPDATE SKIP LOCKED))
     RETURNING *
   )
   SELECT project_id AS "projectId", type, subject_id AS "subjectId", created_at AS "createdAt" FROM taken ORDER BY id`,
);

/** Turns the oldest events into a delivery for each webhook that wants them, and returns the number of events. */
export async function relayOutbox(tx: Queries): Promise<number> {
  const events = await TAKE_OUTBOX_EVENTS.rows(tx, {});
  for (const event of events) {
    const { type, projectId, createdAt } = event;
    const data = await dataOf(tx, event);
    if (data === undefined) continue;
    const webhookIds = await lockSubscribedWebhooks(tx, projectId, type);
    const body = JSON.stringify({ type, timestamp: createdAt, data });
    await tx.webhookDelivery.createMany({
      data: webhookIds.map((webhookId) => ({ id: newId('msg'), webhookId, body })),
    });
  }
  return events.length;
}

const RUN_OF_EVENT = new Statement<{ id: string }, { environment: string; workflow: string; error: string | null }>(
  'run-of-event',
  `SELECT e.name AS environment, r.workflow, r.error
   FROM runs r JOIN environments e ON e.id = r.environment_id WHERE r.id = @id`,
);

const HELD_CALLS_OF_EVENT = new Statement<{ runId: string }, Record<'stepId' | 'name' | 'idempotencyKey', string>>(
  'held-calls-of-event',
  `SELECT index::text AS "stepId", name, key AS "idempotencyKey"
   FROM steps WHERE run_id = @runId AND status = 'held' ORDER BY index LIMIT 100`,
);

const AWAITED_SIGNALS_OF_EVENT = new Statement<{ runId: string }, { stepId: string; name: string; wakeAt: Date }>(
  'awaited-signals-of-event',
  `SELECT index::text AS "stepId", name, due_at AS "wakeAt" /* not null */ FROM (
     SELECT index, name, due_at FROM steps WHERE run_id = @runId AND status = 'waiting' AND kind = 'signal'
     ORDER BY index DESC LIMIT 100) newest
   ORDER BY index`,
);

/**
 * The `data` of an event, or undefined if there is no longer anything to report. It never holds a payload or a log
 * line.
 */
async function dataOf(
  db: Queries,
  { type, projectId, subjectId: id }: Event,
): Promise<WebhookEvent['data'] | undefined> {
  if (type === 'incident.opened') {
    const row = await findIncident(db, id);
    if (row === null) return undefined;
    const { id: incidentId, createdAt, ...summary } = toIncidentSummary(row);
    return { incidentId, ...summary };
  }

  if (type === 'leak.found') {
    const leak = await findLatestLeak(db, { id });
    const environment = leak && (await db.environment.findUnique({ where: { id: leak.environmentId } }));
    if (!environment) return undefined;
    const { artifactId, mibPerRun, sites } = leak;
    return { projectId, environment: environment.name, workerId: id, artifactId, leakMibPerRun: mibPerRun, sites };
  }

  if (type === 'worker.grown' || type === 'worker.growth_refused') {
    const growth = await findGrowth(db, id);
    if (growth === undefined) return undefined;
    const { environment, workerId, fromMib, size, refusal } = growth;
    return { projectId, environment, workerId, fromMib, size, ...(type !== 'worker.grown' && refusal && { refusal }) };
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
      // A rollout that succeeded is reported as active, even if another has replaced it since.
      status: row.activatedAt ? 'active' : (row.status as Exclude<DeploymentStatus, 'rolling_out'>),
      error: error && { code: error.code, message: error.message },
    };
  }

  const run = await RUN_OF_EVENT.first(db, { id });
  if (run === undefined) return undefined;
  const ofRun = { projectId, environment: run.environment, runId: id, workflow: run.workflow };
  if (type === 'run.failed') {
    const { stack, ...error } = JSON.parse(run.error ?? '{}') as RunError;
    return { ...ofRun, error };
  }
  if (type === 'run.waiting') {
    const waits = await AWAITED_SIGNALS_OF_EVENT.rows(db, { runId: id });
    const signals = waits.map((wait) => ({ ...wait, wakeAt: wait.wakeAt.toISOString() }));
    return signals.length > 0 ? { ...ofRun, signals } : undefined;
  }
  const calls = await HELD_CALLS_OF_EVENT.rows(db, { runId: id });
  return calls.length > 0 ? { ...ofRun, calls } : undefined;
}
