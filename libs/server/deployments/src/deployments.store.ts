import {
  countOf,
  type Deployment,
  type DeploymentError,
  type DeploymentSource,
  HELD_BACK_NOTE,
  type Page,
  type QueryOf,
  type Resources,
  type Size,
} from '@berthage/contracts';
import { newestFirst, type Prisma, type Queries, Statement, toPage } from '@berthage/platform';
import { saveEnvironmentSettings } from '@berthage/projects';
import { tuningAtEnd, withTuning } from './planning/pending-tuning';
import { type ProjectState, targetOf, withEnvironment } from './project-state';
import { saveEscalationSize, saveOwnSize } from './project-state.store';
import { findOverrun } from './quota/check-quota';
import { ownSizeAfterFailure } from './resolution/undo-resize';

const WITH_ENVIRONMENT = { environment: true } as const;
export type DeploymentRow = Prisma.DeploymentGetPayload<{ include: typeof WITH_ENVIRONMENT }>;

/**
 * The newest deployment that was once active and has other code than the current one. Code that a later rollback moved
 * away from is passed over, even if that rollback was superseded before it finished, but not if it failed.
 */
const FIND_ROLLBACK_TARGET = new Statement<{ environmentId: string; currentArtifactId: string }, { id: string }>(
  'find-rollback-target',
  `SELECT d.id FROM deployments d
  WHERE d.environment_id = @environmentId AND d.activated_at IS NOT NULL AND d.artifact_id <> @currentArtifactId
    AND NOT EXISTS (
      SELECT FROM deployments later
      WHERE later.environment_id = d.environment_id AND later.number > d.number
        AND later.rolled_back_from = d.artifact_id AND later.status <> 'failed')
  ORDER BY d.number DESC LIMIT 1`,
);

/** Finds a deployment of any project, so open its project before showing it to anyone. */
export async function findDeployment(db: Queries, id: string): Promise<DeploymentRow | undefined> {
  return (
    (await db.deployment.findFirst({ where: { id, environment: { deletedAt: null } }, include: WITH_ENVIRONMENT })) ??
    undefined
  );
}

export async function listDeployments(
  db: Queries,
  scope: { projectId: string; environmentId: string | undefined },
  query: QueryOf<'listDeployments'>,
): Promise<Page<DeploymentRow>> {
  const where = { ...scope, status: query.status, environment: { deletedAt: null } };
  const rows = await db.deployment.findMany({ ...newestFirst(query, where), include: WITH_ENVIRONMENT });
  return toPage(
    rows,
    query,
    ({ id }) => id,
    (row) => row,
  );
}

export async function findRollbackTarget(
  db: Queries,
  environmentId: string,
  currentArtifactId: string,
): Promise<string | undefined> {
  return (await FIND_ROLLBACK_TARGET.first(db, { environmentId, currentArtifactId }))?.id;
}

export async function recordWorkflows(db: Queries, deploymentId: string, workflows: string[]): Promise<void> {
  await db.deployment.updateMany({
    where: { id: deploymentId, NOT: { workflows: { equals: workflows } } },
    data: { workflows },
  });
}

/** The caller holds the project's lock. */
export async function activateRollout(tx: Queries, state: ProjectState, environmentId: string): Promise<void> {
  await finishTuning(tx, state, environmentId, 'active');
  const now = new Date();
  await tx.deployment.updateMany({
    where: { environmentId, endedAt: null, status: 'active' },
    data: { status: 'superseded', endedAt: now },
  });
  await tx.deployment.updateMany({
    where: { environmentId, endedAt: null, status: 'rolling_out' },
    data: { status: 'active', activatedAt: now },
  });
}

/** The caller holds the project's lock. */
export async function failRollout(
  tx: Queries,
  state: ProjectState,
  environmentId: string,
  error: DeploymentError,
): Promise<void> {
  const environment = state.environments.find(({ id }) => id === environmentId);
  if (environment) await saveOwnSize(tx, environmentId, ownSizeAfterFailure(state, environment));
  await finishTuning(tx, state, environmentId, 'failed');
  await tx.deployment.updateMany({
    where: { environmentId, endedAt: null, status: 'rolling_out' },
    data: { status: 'failed', error, endedAt: new Date() },
  });
}

/** Applies the settings that were waiting for a rollout if it succeeded, and restores the earlier ones if it failed. */
async function finishTuning(
  tx: Queries,
  state: ProjectState,
  environmentId: string,
  outcome: 'active' | 'failed',
): Promise<void> {
  const environment = state.environments.find(({ id }) => id === environmentId);
  const tuning = environment && tuningAtEnd(environment, outcome);
  if (!environment || !tuning) return;
  const active = outcome === 'active' ? targetOf(environment) : environment.active;
  const ended = { ...withTuning(environment, tuning), rollingOut: null, active };
  await saveEscalationSize(tx, environmentId, tuning.escalationSize);
  if (findOverrun(state, withEnvironment(state, ended), []) === undefined)
    return saveEnvironmentSettings(tx, environmentId, ended.settings);

  const note = `The quota no longer has room for ${countOf(tuning.maxReplicas, 'worker')}, so the most stays at ${environment.settings.maxReplicas}.`;
  await tx.deployment.updateMany({
    where: { environmentId, endedAt: null, status: 'rolling_out' },
    data: { notes: { push: note } },
  });
}

export async function markHeldBack(tx: Queries, environmentId: string, since: Date | null): Promise<void> {
  await tx.deployment.updateMany({ where: { environmentId, endedAt: null }, data: { heldBackSince: since } });
}

export async function stopDeployments(tx: Queries, environmentId: string): Promise<void> {
  await tx.deployment.updateMany({
    where: { environmentId, endedAt: null },
    data: { status: 'stopped', endedAt: new Date() },
  });
}

/** The caller holds the project's lock. */
export async function reserve(
  tx: Queries,
  workerId: string,
  environmentId: string,
  { cpuMillis, memoryMib }: Resources,
): Promise<void> {
  const update = { cpuMillis, memoryMib };
  await tx.reservation.upsert({ where: { workerId }, create: { workerId, environmentId, ...update }, update });
}

export async function releaseReservation(tx: Queries, workerId: string): Promise<void> {
  await tx.reservation.deleteMany({ where: { workerId } });
}

export type Health = Pick<Deployment, 'healthy' | 'waitingFor' | 'workers'>;
export const NO_WORKERS_YET: Health = {
  healthy: false,
  waitingFor: null,
  workers: { starting: 0, ready: 0, draining: 0 },
};

export function toDeployment(row: DeploymentRow, health: Health): Deployment {
  const { id, projectId, artifactId, createdBy, reason, sizeSource, status, notes } = row;
  return {
    id,
    projectId,
    environment: row.environment.name,
    artifactId,
    createdBy,
    reason,
    status,
    ...health,
    source: row.source as DeploymentSource | null,
    size: row.size as Size,
    sizeSource,
    workflows: row.workflows.length > 0 ? row.workflows : null,
    notes: row.heldBackSince !== null && row.endedAt === null ? [...notes, HELD_BACK_NOTE] : notes,
    error: row.error as DeploymentError | null,
    createdAt: row.createdAt.toISOString(),
    activatedAt: row.activatedAt?.toISOString() ?? null,
    endedAt: row.endedAt?.toISOString() ?? null,
  };
}
