import { availableSizes, type Catalogue, copyOf, findSize } from '@berthage/catalogue';
import { type CatalogueSize, formatMemory, type GrowthRefusal, type Size } from '@berthage/contracts';
import { type EnvironmentState, type ProjectState, roomToReserve, sizeOfPlace, targetOf } from '@berthage/deployments';

/**
 * A worker goes back to a size only if it would fill no more than this share of it, and so would not grow again at once.
 * Runs are packed into 80% of a worker, so with a lower share a busy worker would never shrink.
 */
const FITS_SHARE = { toShrink: 0.8, toBeReplaced: 0.7 };

/** All that the planner knows of one live worker. */
export interface GrowthState {
  project: ProjectState;
  /** Undefined if it has been deleted. */
  environment: EnvironmentState | undefined;
  /** What more the project's live workers may take. */
  roomToRunMib: number;
  /** What more the host's pool can give this worker. Null where there is no pool. */
  roomOnHostMib: number | null;
  runtime: { growsAtShare: number; canShrink: boolean };
  worker: {
    status: 'starting' | 'ready' | 'draining';
    /** Its SDK has the feature `grow`, and it holds no run of an experiment. */
    canGrow: boolean;
    ownSize: Size;
    /** It is a side worker, and has had a reservation for `ownSize` from its start. */
    hasReservation: boolean;
    grownSize: Size | null;
    /** A size that is reserved in the quota, and that the runtime is not yet known to have applied. */
    reservedSize: Size | null;
    /** The limit that the runtime really enforces. */
    limitMib: number;
    usedMib: number;
    runs: number;
    /** It has been too full to claim for a while, and runs are queued. */
    holdsUpQueue: boolean;
  };
  /** What it needed lately. Null until a whole `BERTHAGE_SHRINK_AFTER_MS` has passed since its size last changed. */
  lately: {
    peakMib: number;
    /** The most that its code and its runs held, which leaves out what ended runs left behind. Null if unknown. */
    neededMib: number | null;
    wasIdle: boolean;
  } | null;
  /** Another grown worker of the environment was replaced a short while ago. */
  followsReplacement: boolean;
}

export type GrowthStep =
  /** Reserve the size in the quota, and then have the runtime apply it. */
  | { kind: 'reserve'; size: Size }
  /** Have the runtime apply a size that is already reserved. */
  | { kind: 'apply'; size: Size }
  /** The runtime has applied the reserved size. */
  | { kind: 'confirm'; size: Size }
  | { kind: 'refuse'; size: Size; refusal: GrowthRefusal }
  /** Lower the limit, and then give the quota back. */
  | { kind: 'shrink'; size: Size }
  | { kind: 'replace'; reason: string };

/**
 * The next step for one worker, if there is any. The quota always covers the limit: it is reserved before the limit
 * rises, and given back after the limit has fallen. So a controller can die between any two steps.
 */
export function planGrowth(state: GrowthState): GrowthStep | undefined {
  const { worker, runtime } = state;
  const { reservedSize, grownSize, limitMib } = worker;
  if (reservedSize) {
    if (limitMib >= reservedSize.memoryMib) return { kind: 'confirm', size: reservedSize };
    // A node may never find the room, and the request cannot be taken back, so only the worker's end frees the quota.
    return (runtime.canShrink ? undefined : planReplacement(state)) ?? { kind: 'apply', size: reservedSize };
  }
  // A controller died after lowering the limit, and the worker may have come to need its size again since.
  if (grownSize && limitMib < grownSize.memoryMib) return { kind: 'apply', size: grownSize };
  return planLarger(state) ?? (grownSize ? (planSmaller(state) ?? planReplacement(state)) : undefined);
}

/** The environment's escalation ceiling, if a worker of `size` has room to grow beneath it. */
export function ceilingAbove(
  catalogue: Catalogue,
  environment: Pick<EnvironmentState, 'escalationSize'> | undefined,
  size: Size,
): CatalogueSize | undefined {
  const ceiling = findSize(catalogue, environment?.escalationSize ?? null);
  return ceiling && ceiling.memoryMib > size.memoryMib ? ceiling : undefined;
}

function planLarger(state: GrowthState): GrowthStep | undefined {
  const { project, environment, worker, runtime } = state;
  const present = worker.grownSize ?? worker.ownSize;
  const isShort = worker.usedMib >= runtime.growsAtShare * present.memoryMib || worker.holdsUpQueue;
  // A worker that fills its size with no run, at start-up for example, would only be replaced and grown over and over.
  if (!isShort || !worker.canGrow || worker.runs === 0 || !environment || !targetOf(environment)) return undefined;
  const size = sizesAbove(state).find(({ memoryMib }) => memoryMib > present.memoryMib);
  if (size === undefined) return undefined;

  // In mid-rollout the quota counts each place at the larger deployment's size, which may already cover the growth.
  const placeMib = sizeOfPlace(environment).memoryMib;
  const countedMib = Math.max(placeMib, worker.grownSize || worker.hasReservation ? present.memoryMib : 0);
  const moreMib = size.memoryMib - present.memoryMib;
  const refuse = (reason: GrowthRefusal['reason'], what: string): GrowthStep => ({
    kind: 'refuse',
    size,
    refusal: {
      reason,
      message: `${what} has no room to grow it from ${formatMemory(present.memoryMib)} to ${formatMemory(size.memoryMib)}`,
    },
  });
  if (size.memoryMib - countedMib > roomToReserve(project).memoryMib || moreMib > state.roomToRunMib)
    return refuse('quota', `the project's quota of ${formatMemory(project.quota.memoryMib)}`);
  if (moreMib > (state.roomOnHostMib ?? Infinity)) return refuse('host', "the host's pool");
  return { kind: 'reserve', size };
}

function planSmaller(state: GrowthState): GrowthStep | undefined {
  const { worker, lately, runtime } = state;
  if (!runtime.canShrink || lately === null) return undefined;
  // The samples reach a little further back than the idleness, so an idle worker's peak may be that of an earlier run.
  const size = smallerSizeFor(state, Math.max(lately.wasIdle ? 0 : lately.peakMib, worker.usedMib));
  return size && { kind: 'shrink', size };
}

/** The worker is drained with no deadline, so each run moves between two steps and nothing is cut. */
function planReplacement(state: GrowthState): GrowthStep | undefined {
  const { project, environment, worker, lately, runtime } = state;
  if (worker.status !== 'ready') return undefined;
  const replace = (reason: string): GrowthStep => ({ kind: 'replace', reason });
  const ceilingMib = ceilingAbove(project.catalogue, environment, worker.ownSize)?.memoryMib ?? 0;
  if (worker.grownSize && worker.grownSize.memoryMib > ceilingMib)
    return replace('it has grown past the present ceiling');
  if (lately === null) return undefined;

  const fits = (mib: number): boolean => mib <= FITS_SHARE.toBeReplaced * worker.ownSize.memoryMib;
  if (lately.wasIdle || (!runtime.canShrink && smallerSizeFor(state, Math.max(lately.peakMib, worker.usedMib))))
    return replace('it no longer needs the size that it grew to');
  // If the memory is a cache that the runs use, the replacement fills it again, and must then be left in peace.
  const keepsMemory = lately.neededMib !== null && fits(lately.neededMib) && !fits(worker.usedMib);
  return keepsMemory && !state.followsReplacement ? replace('it keeps memory that its runs no longer hold') : undefined;
}

function smallerSizeFor(state: GrowthState, usedMib: number): Size | undefined {
  const { ownSize, grownSize, reservedSize } = state.worker;
  const presentMib = (reservedSize ?? grownSize ?? ownSize).memoryMib;
  const share = state.runtime.canShrink ? FITS_SHARE.toShrink : FITS_SHARE.toBeReplaced;
  return [ownSize, ...sizesAbove(state)].find(
    ({ memoryMib }) => memoryMib < presentMib && usedMib <= share * memoryMib,
  );
}

/**
 * What the worker can grow to, smallest first. Only memory grows, so a quota with no CPU to spare stops no growth.
 * The request rises by as much as the limit, because Kubernetes refuses a resize that changes a pod's QoS class.
 */
function sizesAbove({ project: { catalogue }, environment, worker: { ownSize } }: GrowthState): Size[] {
  const ceilingMib = ceilingAbove(catalogue, environment, ownSize)?.memoryMib ?? 0;
  return availableSizes(catalogue)
    .filter(({ memoryMib }) => memoryMib > ownSize.memoryMib && memoryMib <= ceilingMib)
    .map((size) => ({
      ...copyOf(size),
      cpuMillis: ownSize.cpuMillis,
      memoryRequestMib: ownSize.memoryRequestMib + size.memoryMib - ownSize.memoryMib,
    }));
}
