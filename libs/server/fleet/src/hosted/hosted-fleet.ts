import { Access, hashToken, newToken } from '@berthage/access';
import {
  afterCommit,
  Database,
  Jobs,
  newId,
  type Queries,
  type Rows,
  Settings,
  type Slot,
  Wakeups,
} from '@berthage/platform';
import { lockProject, type ProjectRecord } from '@berthage/projects';
import { countQueuedWithoutWaits, Endings } from '@berthage/runs';
import {
  findEndpoint,
  findLiveWorkers,
  findWorkersExitedSince,
  insertUnmanagedWorker,
  markDraining,
} from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Exits } from '../exits.service';
import { loadActivity } from '../fleet.store';
import { FAST_POLL_MS } from '../planner/next-reconcile';
import { findJoinedWorkers } from './hosted.store';
import { Invoker } from './invoker';
import { type HostedPlan, type HostedState, nextHostedReconcileAt, planHosted } from './plan-hosted';

const PROBE_FOR_WAITS_MS = 10_000;

/** Reconciles the environments whose workers run on the customer's side. */
@Injectable()
export class HostedFleet {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly invoker: Invoker,
    private readonly exits: Exits,
    private readonly endings: Endings,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  async reconcile(environment: Rows.Environment, { mayCall, slot }: { mayCall: boolean; slot: Slot }): Promise<void> {
    const endings = await this.database.jobs.transaction((tx) => this.planAndWrite(tx, environment, mayCall), {
      owner: environment.projectId,
      slot,
    });
    for (const { kind, workerId, reason } of endings) {
      if (kind === 'drain') continue;
      await this.exits.recordWithoutProcess(workerId, kind === 'stop' ? 'planned' : 'lost', reason);
      this.invoker.abortCall(workerId);
    }
  }

  /** A worker stays only as long as the credential that it joined with could join again. */
  async endRevokedWorkers(): Promise<void> {
    const groups = await findJoinedWorkers(this.database.queries);
    for (const { credentialId, isEnvironmentDeleted: isDeleted, workerIds, ...scope } of groups) {
      if (!isDeleted && (await this.access.stillHolds(credentialId, 'work', scope))) continue;
      const reason = isDeleted ? 'its environment was deleted' : 'the credential that it joined with no longer stands';
      for (const id of workerIds)
        this.exits.inBackground(id, () => this.exits.recordWithoutProcess(id, 'planned', reason));
    }
  }

  private async planAndWrite(
    tx: Queries,
    environment: Rows.Environment,
    mayCall: boolean,
  ): Promise<HostedPlan['endings']> {
    const { id: environmentId, projectId, deletedAt } = environment;
    const project = await lockProject(tx, projectId);
    if (project === undefined) return [];
    const endpoint = await findEndpoint(tx, environmentId);
    const state = await this.load(tx, environment, endpoint);
    const { endings, calls } = planHosted(state);
    // Ending a worker asks for a job by itself, but the deadlines of a drain are seen only by the next pass.
    const nextAt = endings.length > 0 ? state.now + FAST_POLL_MS : nextHostedReconcileAt(state);
    if (nextAt !== null) afterCommit(tx, () => this.jobs.enqueueAt('reconcile-environment', environmentId, nextAt));

    for (const action of endings) {
      if (action.kind !== 'drain') continue;
      await markDraining(tx, action.workerId, action.graces);
      afterCommit(tx, () => this.wakeups.wake(`worker:${action.workerId}`));
    }
    if (deletedAt !== null) await this.endings.cancelRunsOfDeleted(tx, environmentId);
    else if (endpoint && mayCall && !project.isSuspended)
      for (let made = 0; made < calls; made++) await this.call(tx, project, endpoint);
    return endings;
  }

  private async call(tx: Queries, { id: projectId }: ProjectRecord, endpoint: Rows.Endpoint): Promise<void> {
    const [id, token, { environmentId }] = [newId('wrk'), newToken('wk'), endpoint];
    await insertUnmanagedWorker(tx, {
      id,
      projectId,
      environmentId,
      hosting: 'serverless',
      tokenHash: hashToken(token),
    });
    afterCommit(tx, () => this.invoker.call({ workerId: id, token, projectId, endpoint }));
  }

  private async load(tx: Queries, environment: Rows.Environment, endpoint: Rows.Endpoint | null): Promise<HostedState> {
    const { id: environmentId, concurrency } = environment;
    const live = await findLiveWorkers(tx, environmentId);
    const { workers, recentExits, demand } = await loadActivity(tx, environmentId, live, 2 * concurrency);
    const queued = demand.reduce((runs, lane) => runs + lane.queued, 0);
    return {
      now: Date.now(),
      timing: this.settings,
      settings: environment,
      workers,
      endpoint: endpoint && {
        timeoutMs: endpoint.timeoutMs,
        queued:
          queued > 0 && (await lacksWaits(tx, environmentId))
            ? await countQueuedWithoutWaits(tx, environmentId, queued)
            : queued,
        recentExits: recentExits.filter(({ exitedAt }) => exitedAt > endpoint.updatedAt.getTime()),
      },
    };
  }
}

/** A handler whose SDK has no waits takes no run that has some, so it is called for those only now and then. */
async function lacksWaits(tx: Queries, environmentId: string): Promise<boolean> {
  const [last] = await findWorkersExitedSince(tx, environmentId, new Date(Date.now() - PROBE_FOR_WAITS_MS), 1);
  return last !== undefined && last.readyAt !== null && !last.features.includes('waits');
}
