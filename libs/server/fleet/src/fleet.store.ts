import type { Resources, Size, WorkerExit } from '@berthage/contracts';
import {
  beyond,
  type Deployed,
  eachResource,
  projectNeed,
  type ProjectState,
  roomToReserve,
  sum,
} from '@berthage/deployments';
import type { Queries, Rows, Settings } from '@berthage/platform';
import { type Demand, loadWork } from '@berthage/runs';
import {
  apiUpSince,
  currentSizeOf,
  findLiveManagedWorkers,
  findParkedWorkers,
  findReservedGrowths,
  findWorkersExitedSince,
  hasGrowFeature,
  isFirstReleaseServing,
  type WorkerRecord,
} from '@berthage/workers';
import { ceilingAbove } from './growth/plan-growth';
import type { FleetState, Goal, LiveWorker, RecentExit } from './planner/fleet-state';
import type { HostState } from './planner/plan-on-host';
import { expectsAnotherKill } from './planner/plan-spare-worker';

const RECENT_EXITS_MS = 5 * 60_000;
const RECENT_EXITS = 50;

const time = (date: Date | null | undefined): number | null => date?.getTime() ?? null;

/** A deleted environment is not in `project`, and so has no deployment to serve. */
export async function loadFleetState(
  tx: Queries,
  project: ProjectState,
  environment: Rows.Environment,
  limits: Settings,
): Promise<FleetState> {
  const { id: environmentId, minReplicas, maxReplicas, concurrency, drainGraceMs, unsafeDrainGraceMs } = environment;
  const now = Date.now();

  const state = project.environments.find(({ id }) => id === environmentId);
  const goalOf = (deployment: Deployed | null | undefined): Goal | null => {
    if (!deployment) return null;
    const graces = {
      drainGraceMs: deployment.drainGraceMs ?? drainGraceMs,
      unsafeDrainGraceMs: deployment.unsafeDrainGraceMs ?? unsafeDrainGraceMs,
    };
    return {
      id: deployment.id,
      artifactId: deployment.artifactId,
      size: deployment.size,
      createdAt: deployment.createdAtMs,
      graces,
    };
  };

  const inProject = await findLiveManagedWorkers(tx, project.id);
  const live = inProject.filter((worker) => worker.environmentId === environmentId);
  const activity = await loadActivity(tx, environmentId, live, (maxReplicas + 1) * concurrency);
  const workers = (activity.workers as LiveWorker[]).map((worker, at): LiveWorker => {
    const record = live[at] as WorkerRecord;
    const ceiling = hasGrowFeature(record) ? ceilingAbove(project.catalogue, state, worker.size) : undefined;
    // The names are compared, because an edit of the catalogue must not replace a running worker.
    const hasStaleHeapLimit =
      worker.status === 'ready' && !worker.placement?.size && record.heapCeiling !== (ceiling?.name ?? null);
    return { ...worker, grownSize: record.grownSize, mayGrow: ceiling !== undefined, hasStaleHeapLimit };
  });

  const fleet: FleetState = {
    now,
    timing: limits,
    settings: { minReplicas, maxReplicas, concurrency, drainGraceMs, unsafeDrainGraceMs, spareWorker: false },
    rollingOut: goalOf(state?.rollingOut),
    active: goalOf(state?.active),
    workers,
    recentExits: activity.recentExits,
    backlog: activity.demand,
    roomToRun: await loadRoomToRun(tx, project, inProject),
    roomToReserve: roomToReserve(project),
    apiUpSince: time(await apiUpSince(tx, limits.leaseMs)),
  };
  const isSpareUnasked = !environment.spareWorker && expectsAnotherKill(fleet);
  // A 0.1.0 server would not know what to tell a spare worker.
  const spareWorker = (environment.spareWorker || isSpareUnasked) && !(await isFirstReleaseServing(tx, limits.leaseMs));
  return { ...fleet, settings: { ...fleet.settings, spareWorker }, isSpareUnasked };
}

/** What more the project's live workers may take. One that is about to grow counts at the size that is reserved for it. */
export async function loadRoomToRun(
  tx: Queries,
  project: ProjectState,
  live: readonly WorkerRecord[],
): Promise<Resources> {
  const hasReservations = project.environments.some(({ sideSizes }) => sideSizes.length > 0);
  const reserved = hasReservations ? await findReservedGrowths(tx, project.id) : [];
  const sizes = live.map(
    (worker) => reserved.find(({ workerId }) => workerId === worker.id)?.size ?? currentSizeOf(worker),
  );
  return beyond(allowedToRun(project), sum(sizes as Size[]));
}

/** A project above a lowered quota keeps what it needs. */
export function allowedToRun(project: ProjectState): Resources {
  const need = projectNeed(project);
  return eachResource((resource) => Math.max(project.quota[resource], need[resource]));
}

interface Activity {
  /** The size stays nullable, since only a managed worker has one. */
  workers: (Omit<LiveWorker, 'size'> & Pick<WorkerRecord, 'size'>)[];
  recentExits: RecentExit[];
  demand: Demand[];
}

/** What the `live` workers are busy with, how others have ended, and up to `cap` queued runs of each lane. */
export async function loadActivity(
  tx: Queries,
  environmentId: string,
  live: readonly WorkerRecord[],
  cap: number,
): Promise<Activity> {
  const exited = await findWorkersExitedSince(tx, environmentId, new Date(Date.now() - RECENT_EXITS_MS), RECENT_EXITS);
  // Until a worker is recovered its runs still name it. Without their count, an idle death could slip past its back-off.
  const workerIds = [...live, ...exited.filter(({ runsAtExit }) => runsAtExit === null)].map(({ id }) => id);
  const work = await loadWork(tx, { environmentId, cap, workerIds });
  const loads = new Map(work.loads.map((load) => [load.workerId, load]));

  const recentExits = exited.map(({ id, deploymentId, placement, exitedAt, readyAt, runsAtExit, exit }) => ({
    deploymentId,
    placement,
    runsAtExit: runsAtExit ?? loads.get(id)?.runs ?? null,
    exitedAt: time(exitedAt) ?? 0,
    wasReady: readyAt !== null,
    exit: exit as WorkerExit,
  }));
  const workers = live.map((worker) => {
    const { id, deploymentId, artifactId, placement } = worker;
    const load = loads.get(id);
    return {
      id,
      deploymentId,
      artifactId,
      placement,
      size: worker.size,
      status: worker.status as LiveWorker['status'],
      createdAt: worker.createdAt.getTime(),
      launchedAt: time(worker.launchedAt),
      hasRegistered: worker.sdk !== null,
      readyAt: time(worker.readyAt),
      crowdedSince: time(worker.crowdedSince),
      isPassingOver: worker.passingOverSince !== null,
      stopAfter: time(worker.stopAfter),
      killAfter: time(worker.killAfter),
      stopRequestedAt: time(worker.stopRequestedAt),
      runs: load?.runs ?? 0,
      unsafeCalls: load?.unsafeCalls ?? 0,
      holdsEndedRunSince: load?.holdsEndedRunSince ?? null,
      lastBusyAt: load?.lastBusyAt ?? null,
    };
  });
  return { workers, recentExits, demand: work.demand };
}

export async function loadHostState(
  tx: Queries,
  environmentId: string,
): Promise<Pick<HostState, 'parked' | 'heldBackSince'>> {
  const parked = await findParkedWorkers(tx, environmentId);
  const heldBack = await tx.deployment.findFirst({
    where: { environmentId, endedAt: null, heldBackSince: { not: null } },
  });
  return { parked, heldBackSince: time(heldBack?.heldBackSince) };
}

/** It may be a deleted one that has yet to be purged. */
export function findEnvironment(db: Queries, id: string): Promise<Rows.Environment | null> {
  return db.environment.findUnique({ where: { id } });
}

/** Which of these projects have a row. A deleted project keeps its row until it is purged. */
export async function existingProjects(db: Queries, ids: string[]): Promise<string[]> {
  return (await db.project.findMany({ where: { id: { in: ids } }, select: { id: true } })).map(({ id }) => id);
}
