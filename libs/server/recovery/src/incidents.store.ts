import type { Principal } from '@berthage/access';
import {
  type Autopsy,
  countOf,
  type Fix,
  type Incident,
  type IncidentSummary,
  type MemoryCause,
  type OpenStep,
  type Page,
  type QueryOf,
  type Size,
  type WorkerExit,
} from '@berthage/contracts';
import { newestFirst, Prisma, type Queries, Statement, toPage } from '@berthage/platform';
import { environmentsReadableBy } from '@berthage/projects';
import { type InterruptedRun, topmostFailedAncestors, SHOWN_STATUS } from '@berthage/runs';
import { currentSizeOf, type WorkerRecord } from '@berthage/workers';
import type { Account, Explanation } from './explain';
import type { FailedLine } from './fix/fix-progress';

const MAX_OPEN_STEPS_LISTED = 200;

export interface RecordedDeath {
  incidentId: string;
  worker: WorkerRecord & { exit: WorkerExit };
  runs: readonly InterruptedRun[];
  culpritRunId: string | undefined;
  fixes: Fix[];
  /** Set if memory ran out. */
  explanation: Explanation | undefined;
  /** The explanation is to be the incident's. */
  explainsIncident: boolean;
}

/** What the incident says so far. Undefined if it is new, or memory has had no part in it. */
export async function findAccount(tx: Queries, id: string): Promise<Account | undefined> {
  const select = { cause: true, autopsy: true, summary: true, culpritRunId: true };
  const row = await tx.incident.findUnique({ where: { id }, select });
  return row?.cause ? (row as Account) : undefined;
}

/** The incident of the latest of these workers that ran out of memory as it started. */
export async function findStartupIncidentId(tx: Queries, workerIds: string[]): Promise<string | undefined> {
  const where = { workerId: { in: workerIds }, cause: 'startup' };
  return (await tx.incidentDeath.findFirst({ where, orderBy: { at: 'desc' }, select: { incidentId: true } }))
    ?.incidentId;
}

export async function addRunsToIncident(
  tx: Queries,
  incidentId: string,
  runs: readonly { id: string }[],
): Promise<void> {
  await tx.incidentRun.createMany({
    data: runs.map(({ id }) => ({ incidentId, runId: id, culprit: false })),
    skipDuplicates: true,
  });
}

/** Opens the incident, or adds to it. */
export async function recordDeath(
  tx: Queries,
  { incidentId, worker, runs, culpritRunId, fixes, explanation, explainsIncident }: RecordedDeath,
): Promise<void> {
  const { projectId, environmentId, exit } = worker;
  await tx.incident.createMany({ data: { id: incidentId, projectId, environmentId, fixes }, skipDuplicates: true });
  const autopsy = explanation?.autopsy ?? Prisma.DbNull;
  if (explainsIncident)
    await tx.incident.updateMany({ where: { id: incidentId }, data: { ...explanation, autopsy, fixes } });

  const openSteps = runs.flatMap(({ id, openSteps }) =>
    openSteps.map(({ index, name }) => ({ runId: id, stepId: String(index), name })),
  );
  await tx.incidentDeath.createMany({
    data: {
      incidentId,
      workerId: worker.id,
      size: currentSizeOf(worker) ?? undefined,
      exit,
      cause: explanation?.cause,
      autopsy,
      runsOnWorker: runs.length,
      openSteps: openSteps.slice(0, MAX_OPEN_STEPS_LISTED),
      at: worker.exitedAt ?? new Date(),
    },
  });
  await addRunsToIncident(tx, incidentId, runs);

  if (culpritRunId === undefined) return;
  await tx.incidentRun.updateMany({ where: { incidentId, runId: culpritRunId }, data: { culprit: true } });
  await tx.incident.updateMany({
    where: { id: incidentId, OR: [{ culpritRunId: null }, { culpritRunId }] },
    data: { culpritRunId, fixes },
  });
}

const DEATH_ERRORS = ['WORKER_OOM_KILLED', 'WORKER_TERMINATED', 'HOST_MEMORY_LOW', 'UNKNOWN_OUTCOME'];
/** How many of the newest incidents a filter by status looks into. */
const MAX_RECENT = 5000;

const SUMMARY_PARTS = {
  environment: { select: { name: true } },
  deaths: { orderBy: { at: 'asc' }, take: 1, omit: { openSteps: true, autopsy: true } },
  _count: { select: { deaths: true, runs: true } },
} as const;
export type IncidentRow = Prisma.IncidentGetPayload<{ include: typeof SUMMARY_PARTS }>;

export function toIncidentSummary({
  id,
  projectId,
  environment,
  culpritRunId,
  cause,
  summary,
  fixes,
  createdAt,
  deaths,
  _count,
}: IncidentRow): Omit<IncidentSummary, 'status'> {
  const { verdict, evidence } = deaths[0]?.exit as WorkerExit;
  return {
    id,
    projectId,
    environment: environment.name,
    verdict,
    evidence,
    cause: cause as MemoryCause | null,
    summary: summary ?? `A worker with ${countOf(deaths[0]?.runsOnWorker ?? 0, 'run')} ended: ${evidence}.`,
    size: deaths[0]?.size as Size | null,
    culpritRunId,
    runCount: _count.runs,
    deathCount: _count.deaths,
    fixes: fixes as Fix[],
    createdAt: createdAt.toISOString(),
  };
}

export function findIncident(db: Queries, id: string): Promise<IncidentRow | null> {
  return db.incident.findUnique({ where: { id }, include: SUMMARY_PARTS });
}

export async function listIncidents(
  db: Queries,
  principal: Principal,
  query: QueryOf<'listIncidents'>,
): Promise<Page<IncidentSummary>> {
  const environment = environmentsReadableBy(principal, query);
  const ofStatus = query.status === undefined ? [] : [await withStatus(db, environment, query.status)];
  const where = { environment, createdAt: { gte: query.from, lt: query.to }, AND: ofStatus };
  const rows = await db.incident.findMany({ ...newestFirst(query, where), include: SUMMARY_PARTS });
  const open = await openAmong(db, rows);
  return toPage(
    rows,
    query,
    ({ id }) => id,
    (row) => ({ ...toIncidentSummary(row), status: open.includes(row.id) ? 'open' : 'closed' }),
  );
}

async function withStatus(
  db: Queries,
  environment: Prisma.EnvironmentWhereInput,
  status: Incident['status'],
): Promise<Prisma.IncidentWhereInput> {
  const recent = await db.incident.findMany({
    where: { environment, closedAt: null },
    select: { id: true },
    orderBy: { id: 'desc' },
    take: MAX_RECENT,
  });
  const open = await openAmong(db, recent);
  return { id: status === 'open' ? { in: open } : { notIn: open } };
}

const RUNS_OF_INCIDENT = new Statement<{ incidentId: string }, Incident['runs'][number]>(
  'runs-of-incident',
  `SELECT r.id, r.workflow, ${SHOWN_STATUS} AS status, i.culprit,
     (SELECT json_build_object('id', id, 'status', status) FROM (
        SELECT r.id, ${SHOWN_STATUS} AS status FROM runs r WHERE r.retry_of = i.run_id OFFSET 0) retries
      ORDER BY id DESC LIMIT 1) AS retry
   FROM incident_runs i JOIN runs r ON r.id = i.run_id
   WHERE i.incident_id = @incidentId
   ORDER BY i.culprit DESC, r.id`,
);

const UNKNOWN_CALLS_OF_INCIDENT = new Statement<{ incidentId: string }, Incident['unknownCalls'][number]>(
  'unknown-calls-of-incident',
  `SELECT s.run_id AS "runId", s.index::text AS "stepId", s.name, s.status::text, s.key AS "idempotencyKey"
   FROM incident_runs i JOIN steps s USING (run_id)
   WHERE i.incident_id = @incidentId AND s.interruptions > 0 AND s.status IN ('unknown_outcome', 'held', 'awaiting_check')
   ORDER BY s.run_id, s.index`,
);

export async function loadIncident(db: Queries, row: IncidentRow): Promise<Omit<Incident, 'remedy' | 'fix'>> {
  const deaths = await db.incidentDeath.findMany({ where: { incidentId: row.id }, orderBy: { at: 'asc' }, take: 1000 });
  const runs = await RUNS_OF_INCIDENT.rows(db, { incidentId: row.id });
  const unknownCalls = await UNKNOWN_CALLS_OF_INCIDENT.rows(db, { incidentId: row.id });
  return {
    ...toIncidentSummary(row),
    status: (await openAmong(db, [row])).includes(row.id) ? 'open' : 'closed',
    autopsy: row.autopsy as Autopsy | null,
    deaths: deaths.map(({ workerId, size, exit, cause, autopsy, runsOnWorker, openSteps, at }) => ({
      workerId,
      size: size as Size | null,
      exit: exit as WorkerExit,
      cause: cause as MemoryCause | null,
      autopsy: autopsy as Autopsy | null,
      runsOnWorker,
      openSteps: openSteps as OpenStep[],
      at: at.toISOString(),
    })),
    runs,
    unknownCalls,
  };
}

/** An incident is open while a run that it hit is unfinished, or has failed by a worker's death and no retry has completed. */
const OPEN_INCIDENTS = new Statement<{ ids: string[]; deathErrors: string[] }, { id: string }>(
  'open-incidents',
  `SELECT id FROM incidents
   WHERE id = ANY(@ids) AND closed_at IS NULL AND EXISTS (
     SELECT FROM incident_runs i JOIN runs r ON r.id = i.run_id
     WHERE i.incident_id = incidents.id
       AND (r.ended_at IS NULL OR r.error_code = ANY(@deathErrors) AND NOT EXISTS (
         WITH RECURSIVE retry AS (
           SELECT id, status FROM runs WHERE retry_of = r.id
           UNION ALL
           SELECT next.id, next.status FROM retry JOIN runs next ON next.retry_of = retry.id
         )
         SELECT FROM retry WHERE status = 'completed')))`,
);

export async function closeIncident(tx: Queries, id: string): Promise<void> {
  await tx.incident.updateMany({ where: { id, closedAt: null }, data: { closedAt: new Date() } });
}

/** The ids of those that are open. */
async function openAmong(db: Queries, incidents: readonly { id: string }[]): Promise<string[]> {
  const ids = incidents.map(({ id }) => id);
  const open = await OPEN_INCIDENTS.rows(db, { ids, deathErrors: DEATH_ERRORS });
  return open.map(({ id }) => id);
}

const RUNS_FAILED_BY_INCIDENT = new Statement<{ incidentId: string; deathErrors: string[] }, { id: string }>(
  'runs-failed-by-incident',
  `SELECT r.id FROM incident_runs i JOIN runs r ON r.id = i.run_id
   WHERE i.incident_id = @incidentId AND r.error_code = ANY(@deathErrors)`,
);

const LATEST_RETRIES = new Statement<{ runIds: string[] }, FailedLine>(
  'latest-retries',
  `WITH RECURSIVE line AS (
     SELECT id AS first, id, status FROM runs WHERE id = ANY(@runIds::text[])
     UNION ALL
     SELECT line.first, r.id, r.status FROM line JOIN runs r ON r.retry_of = line.id
   )
   SELECT DISTINCT ON (first) id, first AS "firstId", ${SHOWN_STATUS} AS status FROM line r ORDER BY first, id DESC`,
);

/**
 * The runs that the incident failed. A child stands for its topmost failed ancestor, and a run that has been retried since
 * for its latest retry.
 */
export async function runsFailedBy(db: Queries, incidentId: string): Promise<FailedLine[]> {
  const failed = await RUNS_FAILED_BY_INCIDENT.rows(db, { incidentId, deathErrors: DEATH_ERRORS });
  const runIds = await topmostFailedAncestors(
    db,
    failed.map(({ id }) => id),
  );
  return LATEST_RETRIES.rows(db, { runIds });
}
