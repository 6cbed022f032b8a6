import { cpuQuantity, type LimitedBy, memoryQuantity, type QosClass, type Resources } from '@berthage/contracts';

/**
 * The resources that the scheduler counts, of a node's room or of one pod. A node's figure is Infinity where it is
 * unknown.
 */
export interface Space extends Resources {
  pods: number;
}

export const DIMENSIONS = ['memoryMib', 'cpuMillis', 'pods'] as const;
export type Dimension = (typeof DIMENSIONS)[number];
export const LIMIT_NAMES: Record<Dimension, LimitedBy> = { memoryMib: 'memory', cpuMillis: 'cpu', pods: 'pods' };

export function eachDimension(amount: (dimension: Dimension) => number): Space {
  return { memoryMib: amount('memoryMib'), cpuMillis: amount('cpuMillis'), pods: amount('pods') };
}

/** What is left of `room` with `count` of `pod` in it. */
export function without(room: Space, pod: Space, count = 1): Space {
  if (count === 0) return room;
  return {
    memoryMib: Math.max(0, room.memoryMib - count * pod.memoryMib),
    cpuMillis: Math.max(0, room.cpuMillis - count * pod.cpuMillis),
    pods: Math.max(0, room.pods - count * pod.pods),
  };
}

function timesIn(room: number, request: number): number {
  return request === 0 ? Infinity : Math.floor(room / request);
}

export function howManyFit(room: Space, pod: Space): number {
  return Math.min(
    timesIn(room.memoryMib, pod.memoryMib),
    timesIn(room.cpuMillis, pod.cpuMillis),
    timesIn(room.pods, pod.pods),
  );
}

export interface Fit {
  workers: number;
  limitedBy: LimitedBy;
  /** Why no worker fits. Null if one does. */
  reason: string | null;
}

/** floor((allocatable − other requests) / (request + overhead)), the least over memory, CPU and pod count. */
export function fitOnNode(allocatable: Space, other: Space, pod: Space): Fit {
  const room = without(allocatable, other);
  const workers = howManyFit(room, pod);
  const tightest = DIMENSIONS.find((dimension) => timesIn(room[dimension], pod[dimension]) === workers) ?? 'memoryMib';
  const fit = { workers, limitedBy: LIMIT_NAMES[tightest], reason: null };
  if (workers > 0) return fit;
  if (tightest === 'pods') return { ...fit, reason: `all ${allocatable.pods} places for pods are taken` };

  const show = (space: Space): string =>
    tightest === 'cpuMillis' ? cpuQuantity(space.cpuMillis) : memoryQuantity(Math.floor(space.memoryMib));
  const sum =
    other[tightest] > 0 ? `free: ${show(allocatable)} allocatable, less ${show(other)} for other pods` : 'allocatable';
  const asked = show({ ...pod, memoryMib: Math.ceil(pod.memoryMib) });
  return {
    ...fit,
    reason: `it requests ${asked} of ${tightest === 'cpuMillis' ? 'CPU' : 'memory'}, and ${show(room)} is ${sum}`,
  };
}

/** Kubernetes' class for a pod of one container. A limit of zero is no limit. */
export function qosClassOf(request: Resources, limit: Resources | null): QosClass {
  const { cpuMillis, memoryMib } = limit ?? { cpuMillis: 0, memoryMib: 0 };
  if (request.cpuMillis + request.memoryMib + cpuMillis + memoryMib === 0) return 'best_effort';
  const isExact = request.cpuMillis === cpuMillis && request.memoryMib === memoryMib;
  return isExact && cpuMillis > 0 && memoryMib > 0 ? 'guaranteed' : 'burstable';
}
