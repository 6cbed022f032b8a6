import { type DeploymentError, type FixReport, formatMemory, type Size } from '@berthage/contracts';
import { findDeployment, loadProjectState, type ProjectState } from '@berthage/deployments';
import { Database, Problem, type Queries, type Slot } from '@berthage/platform';
import { lockProject } from '@berthage/projects';
import { callsToRepeat, Retries } from '@berthage/runs';
import { Injectable } from '@nestjs/common';
import { findIncident, runsFailedBy } from '../incidents.store';
import { findDecidingRollout, findFix, type FixRecord, hasStaleWorkers, saveFix } from './fixes.store';

/**
 * How long the retries wait for workers with the old heap limit to be replaced. After that they start anyway: such a
 * worker can still grow, and kills only a run that fills its heap.
 */
const STALE_WORKERS_WAIT_MS = 60_000;

export type RetryPreview = Pick<FixReport, 'runIds' | 'unknownCalls' | 'skipped'>;

/** The second half of an incident's fix: retrying the runs that it failed, once no rollout is under way. */
@Injectable()
export class FixRetries {
  constructor(
    private readonly database: Database,
    private readonly retries: Retries,
  ) {}

  /**
   * Sorts the incident's failed runs by what the fix would do with them. A run whose retry is under way or has
   * completed is left out.
   */
  async preview(db: Queries, { incidentId, repeatUnknown, retryIds }: FixRecord): Promise<RetryPreview> {
    const preview: RetryPreview = { runIds: [], unknownCalls: [], skipped: [] };
    for (const { id: runId, status } of await runsFailedBy(db, incidentId)) {
      const skip = (reason: string): number => preview.skipped.push({ runId, reason });
      if (status === 'cancelled') skip('It was cancelled.');
      else if (status !== 'failed') continue;
      else if (retryIds.includes(runId)) skip('This fix has started it as a retry already, and it failed too.');
      else {
        const calls = await callsToRepeat(db, runId);
        preview.unknownCalls.push(...calls.map(({ index, name }) => ({ runId, stepId: String(index), name })));
        if (calls[0] === undefined || repeatUnknown) preview.runIds.push(runId);
        else skip(`It cannot go on unless its call to ${calls[0].name} is repeated, which may have taken effect.`);
      }
    }
    return preview;
  }

  /** Starts the retries and records that, in the caller's transaction, which holds the project's lock. */
  async start(tx: Queries, state: ProjectState, fix: FixRecord): Promise<FixRecord> {
    const { runIds, skipped } = await this.preview(tx, fix);
    const retryIds = [...fix.retryIds];
    const options = { artifact: 'current', fromStart: false, repeatUnknown: fix.repeatUnknown } as const;
    for (const runId of runIds) {
      try {
        retryIds.push(await this.retries.startRetry(tx, state, fix.requestedBy, runId, options));
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        skipped.push({ runId, reason: error.message });
      }
    }
    const started = { ...fix, isWaiting: false, retryIds, skipped };
    await saveFix(tx, started);
    return started;
  }

  /** The job `finish-fix`. It is safe to run twice, because the second time finds the work done. */
  async finish(incidentId: string, slot: Slot): Promise<void> {
    const incident = await findIncident(this.database.jobs.queries, incidentId);
    if (incident === null) return;
    const retryRuns = async (tx: Queries): Promise<void> => {
      const project = await lockProject(tx, incident.projectId);
      const fix = await findFix(tx, incidentId);
      if (project === undefined || !fix?.isWaiting) return;
      const state = await loadProjectState(tx, project);
      if (state.environments.some(({ id, rollingOut }) => id === incident.environmentId && rollingOut)) return;
      const mayWait = Date.now() - fix.requestedAt.getTime() < STALE_WORKERS_WAIT_MS;
      if (mayWait && (await hasStaleWorkers(tx, incident.environmentId))) return;

      const error = await rolloutFailure(tx, fix);
      if (error === undefined) await this.start(tx, state, fix);
      else await saveFix(tx, { ...fix, isWaiting: false, error: `No run was retried. ${error}` });
    };
    await this.database.jobs.transaction(retryRuns, { owner: incident.projectId, slot });
  }
}

async function rolloutFailure(db: Queries, { deploymentId, memoryMib }: FixRecord): Promise<string | undefined> {
  if (deploymentId === null) return undefined;
  const awaited = await findDeployment(db, deploymentId);
  if (awaited === undefined) return 'The environment has been deleted.';
  const rollout = await findDecidingRollout(db, awaited.environmentId, awaited.number);
  if (rollout?.status === 'failed')
    return `The rollout ${rollout.id} failed: ${(rollout.error as DeploymentError).message}`;
  if (!rollout?.activatedAt) return 'The environment was stopped before the rollout ended.';
  const size = rollout.size as Size;
  return size.memoryMib < memoryMib
    ? `The rollout was superseded by ${rollout.id}, whose workers have only ${formatMemory(size.memoryMib)}.`
    : undefined;
}
