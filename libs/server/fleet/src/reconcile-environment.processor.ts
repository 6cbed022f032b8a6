import { hashToken, newToken } from '@berthage/access';
import {
  activateRollout,
  failRollout,
  findSdkCanGrow,
  loadProjectState,
  markHeldBack,
  type ProjectState,
  reserve,
} from '@berthage/deployments';
import {
  afterCommit,
  Database,
  Jobs,
  Log,
  newId,
  type Queries,
  type Rows,
  Settings,
  type Slot,
  Wakeups,
} from '@berthage/platform';
import { lockProject } from '@berthage/projects';
import { Endings, Limiter, skipEscalation } from '@berthage/runs';
import type { Runtime } from '@berthage/runtimes';
import { assignSpare, insertWorker, markDraining, markParked, markStopRequested } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { Exits } from './exits.service';
import { allowedToRun, findEnvironment, loadFleetState, loadHostState } from './fleet.store';
import { ceilingAbove } from './growth/plan-growth';
import { HostGuard } from './host-guard';
import { HostedFleet } from './hosted/hosted-fleet';
import { Installer } from './installer';
import { Installs } from './installs';
import { Launcher } from './launcher';
import type { Action, FleetState } from './planner/fleet-state';
import { FAST_POLL_MS, nextReconcileAt } from './planner/next-reconcile';
import { planOnHost } from './planner/plan-on-host';
import { RUNTIME } from './runtime.token';

const MAX_PASSES = 4;
/** How long an idle worker that has not exited by itself has between SIGTERM and SIGKILL. */
const EXIT_GRACE_MS = 2000;
/** After one of these, the planner may have a further step to take at once. */
const NEEDS_ANOTHER_PASS = new Set<Action['kind']>(['drain', 'park', 'activate', 'fail', 'skip_escalation']);

/**
 * Compares an environment's wanted workers with its live ones and takes the next safe steps. It can die anywhere and run
 * again, and two at once take turns at the project's lock. If time alone can change the plan, it asks for a delayed job.
 */
@Injectable()
export class ReconcileEnvironment {
  /** Set to drain every worker, as if each environment were stopped. */
  isWindingDown = false;

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly launcher: Launcher,
    private readonly installer: Installer,
    private readonly installs: Installs,
    private readonly hosted: HostedFleet,
    private readonly guard: HostGuard,
    private readonly exits: Exits,
    private readonly endings: Endings,
    private readonly limiter: Limiter,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  async run(environmentId: string, slot: Slot): Promise<void> {
    const found = await findEnvironment(this.database.jobs.queries, environmentId);
    if (found && found.hosting !== 'managed')
      return this.hosted.reconcile(found, { mayCall: !this.isWindingDown, slot });
    for (let pass = 0; found !== null && pass < MAX_PASSES; pass++) {
      const owner = found.projectId;
      const actions = await this.database.jobs.transaction((tx) => this.planAndWrite(tx, owner, environmentId), {
        owner,
        slot,
      });
      for (const action of actions) {
        this.log.debug(`${action.kind}: ${action.reason}`, {
          environmentId,
          workerId: 'workerId' in action ? action.workerId : undefined,
        });
        await this.endProcess(action);
      }
      if (!actions.some(({ kind }) => NEEDS_ANOTHER_PASS.has(kind))) return;
    }
  }

  private async planAndWrite(tx: Queries, projectId: string, environmentId: string): Promise<Action[]> {
    const record = await lockProject(tx, projectId);
    const environment = await findEnvironment(tx, environmentId);
    if (record === undefined || environment === null) return [];
    const project = await loadProjectState(tx, record);
    const state = await loadFleetState(tx, project, environment, this.settings);
    const host = await loadHostState(tx, environmentId);

    const wanted = this.isWindingDown || record.isSuspended ? { ...state, rollingOut: null, active: null } : state;
    const { actions, isHeldBack } = planOnHost(await this.onceInstalled(tx, environment, wanted), {
      ...host,
      isLow: this.guard.isLow(),
      parkAfterMs: this.settings.parkAfterMs,
    });
    // The state was read before the actions, so the deadlines that they set are seen only by the next pass.
    const nextAt = actions.length > 0 || isHeldBack ? state.now + FAST_POLL_MS : nextReconcileAt(wanted, host);
    if (nextAt !== null) afterCommit(tx, () => this.jobs.enqueueAt('reconcile-environment', environmentId, nextAt));

    afterCommit(tx, () => this.watchForGrowth(state));
    if (isHeldBack || host.heldBackSince !== null)
      await markHeldBack(tx, environmentId, isHeldBack ? new Date(host.heldBackSince ?? state.now) : null);
    // A side worker is launched first: a run is waiting for it, and each launch takes the controller tens of milliseconds.
    const isForARun = (action: Action): number => Number(action.kind === 'start' && action.placement !== null);
    for (const action of actions.toSorted((a, b) => isForARun(b) - isForARun(a)))
      await this.write(tx, project, environment, action);

    if (environment.deletedAt !== null) await this.endings.cancelRunsOfDeleted(tx, environmentId);
    for (const artifactId of oldCodeIn(state)) await this.endings.endRunsPastOldCode(tx, environmentId, artifactId);
    return actions;
  }

  /** A worker that is still starting has yet to describe its SDK, and stays as it was launched. */
  private watchForGrowth({ workers }: FleetState): void {
    for (const { id, status, grownSize, mayGrow = false, crowdedSince } of workers) {
      if (status === 'starting') continue;
      // A grown worker stays watched, which is what makes it safe to shrink.
      this.runtime.setMayGrow?.(id, mayGrow || Boolean(grownSize));
      if (mayGrow && crowdedSince !== null) this.jobs.enqueue('resize-worker', id);
    }
  }

  /** Until its install has succeeded, a rollout is kept from the planner, so that it takes no place and touches no worker. */
  private async onceInstalled(
    tx: Queries,
    { id: environmentId, projectId }: Rows.Environment,
    state: FleetState,
  ): Promise<FleetState> {
    const { rollingOut } = state;
    if (rollingOut === null || !(await this.installer.isNeeded(tx, rollingOut.artifactId))) return state;
    afterCommit(tx, () =>
      this.installs.beginFor(projectId, rollingOut.artifactId, { environmentId, deploymentId: rollingOut.id }),
    );
    return { ...state, rollingOut: null };
  }

  private async write(
    tx: Queries,
    project: ProjectState,
    { id: environmentId, unsafeDrainGraceMs: evictionGraceMs }: Rows.Environment,
    action: Action,
  ): Promise<void> {
    switch (action.kind) {
      case 'start': {
        const { deploymentId, artifactId, size, placement } = action;
        const [workerId, token, projectId] = [newId('wrk'), newToken('wk'), project.id];
        const environment = project.environments.find(({ id }) => id === environmentId);
        const above = action.isForExperiment ? undefined : ceilingAbove(project.catalogue, environment, size);
        const ceiling = above && (await findSdkCanGrow(tx, artifactId)) ? above : undefined;
        await insertWorker(tx, {
          id: workerId,
          projectId,
          environmentId,
          deploymentId,
          artifactId,
          size,
          placement,
          tokenHash: hashToken(token),
          runtimeId: this.runtime.id,
          heapCeiling: ceiling?.name ?? null,
        });
        if (placement?.size) await reserve(tx, workerId, environmentId, size);
        const [allowed, ceilingMib] = [allowedToRun(project), ceiling?.memoryMib];
        return afterCommit(tx, () =>
          this.launcher.launch({
            workerId,
            projectId,
            environmentId,
            artifactId,
            size,
            ceilingMib,
            token,
            evictionGraceMs,
            allowed,
          }),
        );
      }
      case 'assign_spare':
        await assignSpare(tx, action.workerId, action.placement);
        return afterCommit(tx, () => this.wakeups.wake(`worker:${action.workerId}`));
      case 'drain':
        await markDraining(tx, action.workerId, action.graces);
        return afterCommit(tx, () => this.wakeups.wake(`worker:${action.workerId}`));
      case 'park':
        await markParked(tx, action.workerId, true);
        await markDraining(tx, action.workerId, null);
        return afterCommit(tx, () => {
          this.wakeups.wake(`worker:${action.workerId}`);
          this.log.info(`Parked a worker: ${action.reason}`, { workerId: action.workerId, environmentId });
        });
      case 'unpark':
        return markParked(tx, action.workerId, false);
      case 'stop':
        return markStopRequested(tx, action.workerId);
      case 'activate':
        await activateRollout(tx, project, environmentId);
        return this.limiter.applyLimitsOfCode(tx, environmentId);
      case 'fail':
        await failRollout(tx, project, environmentId, action.error);
        return this.limiter.applyLimitsOfCode(tx, environmentId);
      case 'skip_escalation':
        await skipEscalation(tx, environmentId, action.placement);
        return afterCommit(tx, () => this.wakeups.wake(`queue:${environmentId}`));
      case 'give_up':
        return;
    }
  }

  /** The plan asks again on each pass until the worker has exited, so one that the runtime has yet to hear of can wait. */
  private async endProcess(action: Action): Promise<void> {
    if (action.kind !== 'stop' && action.kind !== 'give_up') return;
    const isKnown = this.runtime.list().includes(action.workerId);
    if (this.launcher.isLaunching(action.workerId) && (action.kind === 'give_up' || !isKnown)) return;
    if (action.kind === 'give_up') return this.exits.giveUp(action.workerId, action.reason);
    if (!isKnown) return this.exits.recordWithoutProcess(action.workerId, 'planned', 'Berthage asked it to stop');
    if (!action.isCleaningUp) this.runtime.stop(action.workerId, action.isIdle ? EXIT_GRACE_MS : 0);
  }
}

/** The artifacts that runs still need, though the environment has left them. */
function oldCodeIn({ rollingOut, active, backlog, workers }: FleetState): Set<string> {
  if (active === null) return new Set();
  const artifactIds = [...backlog, ...workers.flatMap(({ placement }) => placement ?? [])].flatMap(
    ({ artifactId }) => artifactId ?? [],
  );
  return new Set(artifactIds.filter((id) => id !== active.artifactId && id !== rollingOut?.artifactId));
}
