import { Access, hashToken, newToken } from '@berthage/access';
import { afterCommit, Database, newId, type Queries, type Rows, Settings, Wakeups } from '@berthage/platform';
import { lockProject, type ProjectRecord } from '@berthage/projects';
import { cancelEnvironmentRuns, Endings, loadDemand } from '@berthage/runs';
import { findWorkers, insertUnmanagedWorker, markDraining } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Exits } from '../exits.service';
import { loadRecentExits, withLoads } from '../fleet.store';
import { Invoker } from './invoker';
import { type HostedPlan, type HostedState, planHosted } from './plan-hosted';

/** Reconciles the environments whose workers run on the customer's side. */
@Injectable()
export class HostedFleet {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly invoker: Invoker,
    private readonly exits: Exits,
    private readonly endings: Endings,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  async reconcile(environment: Rows.Environment, { mayCall }: { mayCall: boolean }): Promise<void> {
    const endings = await this.database.transaction((tx) => this.planAndWrite(tx, environment, mayCall));
    for (const { kind, workerId, reason } of endings) {
      if (kind === 'drain') continue;
      await this.exits.recordWithoutProcess(workerId, kind === 'stop' ? 'planned' : 'lost', reason);
      this.invoker.hangUp(workerId);
    }
  }

  /** A worker stays only as long as the credential that it joined with could join again. */
  async dismissUnwelcome(): Promise<void> {
    const db = this.database.queries;
    const groups = await db.$queryRaw<
      (Record<'credentialId' | 'orgId' | 'projectId' | 'environmentId', string> & {
        isDeleted: boolean;
        ids: string[];
      })[]
    >`
      SELECT w.credential_id AS "credentialId", p.org_id AS "orgId", p.id AS "projectId", e.id AS "environmentId",
        e.deleted_at IS NOT NULL AS "isDeleted", array_agg(w.id) AS ids
      FROM workers w JOIN environments e ON e.id = w.environment_id JOIN projects p ON p.id = w.project_id
      WHERE w.exited_at IS NULL AND w.credential_id IS NOT NULL GROUP BY 1, 2, 3, 4`;
    for (const { credentialId, isDeleted, ids, ...scope } of groups) {
      if (!isDeleted && (await this.access.stillHolds(credentialId, 'work', scope))) continue;
      const reason = isDeleted ? 'its environment was deleted' : 'the credential that it joined with no longer stands';
      for (const id of ids) await this.exits.recordWithoutProcess(id, 'planned', reason);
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
    const endpoint = await tx.endpoint.findUnique({ where: { environmentId } });
    const { endings, calls } = planHosted(await this.load(tx, environment, endpoint));

    for (const action of endings) {
      if (action.kind !== 'drain') continue;
      await markDraining(tx, action.workerId, action.graces);
      afterCommit(tx, () => this.wakeups.wake(`worker:${action.workerId}`));
    }
    if (deletedAt !== null) this.endings.announce(tx, await cancelEnvironmentRuns(tx, environmentId));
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
    const live = await findWorkers(tx, { where: { environmentId, exitedAt: null } });
    // Read in this order, a run that is claimed in between may cost a needless call, and is never missed.
    const demand = endpoint ? await loadDemand(tx, environmentId, 2 * concurrency) : [];
    return {
      now: Date.now(),
      timing: this.settings,
      settings: environment,
      workers: await withLoads(tx, live),
      endpoint: endpoint && {
        timeoutMs: endpoint.timeoutMs,
        queued: demand.reduce((runs, { queued }) => runs + queued, 0),
        recentExits: (await loadRecentExits(tx, environmentId)).filter(
          ({ exitedAt }) => exitedAt > endpoint.updatedAt.getTime(),
        ),
      },
    };
  }
}
