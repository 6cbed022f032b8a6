import type { Size } from '@berthage/contracts';
import { beyond, eachResource, projectNeed, roomToReserve, sum, withEnvironment } from '@berthage/deployments';
import type { Deployed, ProjectState } from '@berthage/deployments';
import { isUnsafe } from '@berthage/runs';
import { laneOf } from '@berthage/workers';
import { ceilingAbove } from '../../libs/server/fleet/src/growth/plan-growth';
import type { Backlog, FleetState, LiveWorker } from '../../libs/server/fleet/src/planner/fleet-state';
import { environmentOf, TIMING, type Worker, type World } from './world';

/** The project with the reservations of its live workers. */
export function projectOf(world: World) {
  const sideSizes = world.workers.flatMap(({ placement, grownSize, reservedSize }) => {
    const size = reservedSize ?? grownSize ?? placement?.size;
    return size ? { cpuMillis: placement?.size?.cpuMillis ?? 0, memoryMib: size.memoryMib } : [];
  });
  return withEnvironment(world.project, { ...environmentOf(world), sideSizes });
}

export const occupiedBy = ({ size, grownSize, reservedSize }: Worker) => reservedSize ?? grownSize ?? size;

export function roomToRun(world: World, project: ProjectState) {
  const need = projectNeed(project);
  const allowed = eachResource((resource) => Math.max(project.quota[resource], need[resource]));
  return beyond(allowed, sum(world.workers.map(occupiedBy)));
}

export const heapCeilingFor = (world: World, size: Size) =>
  (world.runtime && ceilingAbove(world.project.catalogue, environmentOf(world), size)?.name) ?? null;

/** What `loadFleetState` would read. */
export function observe(world: World): FleetState {
  const project = projectOf(world);
  const { settings, rollingOut, active } = environmentOf(world);
  const goalOf = (deployment: Deployed | null) =>
    deployment && {
      id: deployment.id,
      artifactId: deployment.artifactId,
      size: deployment.size,
      createdAt: deployment.createdAtMs,
      graces: settings,
    };
  return {
    now: world.now,
    timing: TIMING,
    settings,
    rollingOut: goalOf(rollingOut),
    active: goalOf(active),
    workers: world.workers.map((worker) => loadOf(world, worker)),
    recentExits: world.exits.slice(0, 50).filter(({ exitedAt }) => world.now - exitedAt < 300_000),
    backlog: backlogOf(world, (settings.maxReplicas + 1) * settings.concurrency),
    roomToRun: roomToRun(world, project),
    roomToReserve: roomToReserve(project),
    apiUpSince: 0,
  };
}

// Field by field, since spreading the worker would take most of the simulation's time.
function loadOf(world: World, worker: Worker): LiveWorker {
  const abortedAt = worker.held.flatMap((run) => run.abortedAt ?? []);
  return {
    id: worker.id,
    deploymentId: worker.deploymentId,
    artifactId: worker.artifactId,
    size: worker.size,
    grownSize: worker.grownSize,
    hasStaleHeapLimit:
      worker.status === 'ready' && !worker.placement?.size && worker.heapCeiling !== heapCeilingFor(world, worker.size),
    placement: worker.placement,
    status: worker.status,
    createdAt: worker.createdAt,
    launchedAt: worker.launchedAt,
    readyAt: worker.readyAt,
    crowdedSince: worker.crowdedSince,
    isPassingOver: worker.passingOverSince != null,
    stopAfter: worker.stopAfter,
    killAfter: worker.killAfter,
    lastBusyAt: worker.lastBusyAt,
    runs: worker.held.length,
    unsafeCalls: worker.held.filter(({ status, open }) => status === 'running' && open && isUnsafe(open.step)).length,
    holdsEndedRunSince: abortedAt.length > 0 ? Math.min(...abortedAt) : null,
  };
}

function backlogOf(world: World, cap: number) {
  const lanes = new Map<string, Backlog>();
  for (const run of world.runs) {
    if (run.status !== 'queued') continue;
    const { artifactId, size, maxSharing, waitingSince, escalated } = run;
    const key = laneOf(run);
    const lane = lanes.get(key) ?? { artifactId, size, maxSharing, waitingSince, escalated, queued: 0 };
    lane.queued = Math.min(cap, lane.queued + 1);
    lane.waitingSince = Math.min(lane.waitingSince, waitingSince);
    lane.escalated ||= escalated;
    lanes.set(key, lane);
  }
  return [...lanes.values()];
}
