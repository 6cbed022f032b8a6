import { mibOf, parseQuantity } from '@berthage/contracts';
import { LABELS, type Progress } from '../containers/engine';
import { scratchFull } from '../exit-report';
import type { Interruption } from '../runtime';
import { CONTAINER } from './manifests';

interface Reasoned {
  reason?: string;
  message?: string;
}

interface ContainerStatus {
  name: string;
  image: string;
  resources?: { limits?: { memory?: string } };
  state?: { waiting?: Reasoned; running?: object; terminated?: Reasoned & { exitCode: number } };
}

/** The fields that Berthage reads. */
export interface Pod {
  metadata: {
    uid: string;
    namespace: string;
    resourceVersion: string;
    labels?: Partial<Record<string, string>>;
    deletionTimestamp?: string;
  };
  status?: Reasoned & {
    phase?: string;
    conditions?: (Reasoned & { type: string; status: string })[];
    containerStatuses?: ContainerStatus[];
  };
}

/** What the pod's status does not say. */
export interface PodHistory {
  isDeleted?: boolean;
  isBeingStopped?: boolean;
  /** The cause of the last pull that failed, which the status drops while the kubelet waits and tries again. */
  pullFailure?: string;
}

const FINAL_PULL_FAILURES = ['InvalidImageName', 'ErrImageNeverPull'];
/** How containerd and CRI-O pass on a registry's word that it has no such image. */
const NO_SUCH_IMAGE = /: not found$|manifest unknown|name unknown/;
const KILLED = 137;
const NODE_LOSSES = ['DeletionByTaintManager', 'DeletionByPodGC'];

/** A webhook may have added sidecars, and the statuses are sorted by name. */
const workerIn = ({ status }: Pod): ContainerStatus | undefined =>
  status?.containerStatuses?.find(({ name }) => name === CONTAINER);

export function pullFailureOf(pod: Pod): string | undefined {
  const { reason, message } = workerIn(pod)?.state?.waiting ?? {};
  return reason === 'ErrImagePull' || reason === 'RegistryUnavailable' ? message : undefined;
}

export function progressOf(pod: Pod, scratchMib: number, history: PodHistory = {}): Progress {
  const { isDeleted = false, isBeingStopped = false, pullFailure } = history;
  const { phase, conditions = [], containerStatuses = [] } = pod.status ?? {};
  const container = workerIn(pod);
  const { waiting, running, terminated } = container?.state ?? {};
  if (terminated?.reason === 'StartError')
    return { phase: 'pending', obstacle: `its container could not start: ${terminated.message ?? ''}`, isFinal: true };

  // The container's status comes seconds before the pod's, and only the pod's tells of an eviction.
  const isOom = terminated?.reason === 'OOMKilled';
  // A sidecar that runs on keeps the pod from ever ending.
  const hasSidecar = containerStatuses.some(({ state }) => state?.terminated === undefined);
  const isExplained = isOom || (terminated !== undefined && (isBeingStopped || hasSidecar));
  if (isExplained || isDeleted || phase === 'Failed' || phase === 'Succeeded') {
    const exitCode = terminated?.reason === 'ContainerStatusUnknown' ? null : (terminated?.exitCode ?? null);
    // containerd and CRI-O can miss the kernel's notice, and then report a kill for memory as a plain error.
    const kernelKill = isOom ? 'own_limit' : exitCode === KILLED ? 'unknown' : 'none';
    return { phase: 'ended', ending: { exitCode, kernelKill, interruption: interruptionOf(pod, scratchMib) } };
  }
  if (running ?? terminated) return { phase: 'running', resizeObstacle: resizeObstacleOf(pod) };

  const { reason = '', message = reason } = waiting ?? {};
  const unpulled = (cause: string, isFinal: boolean): Progress => ({
    phase: 'pending',
    obstacle: `the image ${container?.image ?? ''} could not be pulled: ${cause}`,
    isFinal,
  });
  if (FINAL_PULL_FAILURES.includes(reason)) return unpulled(message, true);
  if (reason === 'ImagePullBackOff')
    return unpulled(pullFailure ?? message, NO_SUCH_IMAGE.test(pullFailure ?? message));
  if (reason.endsWith('Error')) return { phase: 'pending', obstacle: `its container could not be created: ${message}` };
  if (pullFailure !== undefined) return unpulled(pullFailure, false);
  const unplaced = conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  return { phase: 'pending', obstacle: unplaced && `no node fits it: ${unplaced.message ?? ''}` };
}

/** The spec has the limit that was asked for, and the status has the one in force, if the kubelet can resize. */
export function memoryLimitOf(pod: Pod): number {
  const quantity = parseQuantity(workerIn(pod)?.resources?.limits?.memory ?? '');
  return quantity ? mibOf(quantity) : Number(pod.metadata.labels?.[LABELS.memoryMib]);
}

/** The kubelet tries a deferred resize again when the node has room, and an infeasible one never. */
function resizeObstacleOf({ status }: Pod): string | undefined {
  const holding = status?.conditions?.filter(({ status: holds }) => holds === 'True') ?? [];
  const pending = holding.find(({ type }) => type === 'PodResizePending');
  if (pending) {
    const what = pending.reason === 'Deferred' ? 'has no room for the size now' : 'cannot give it the size';
    return `its node ${what}: ${pending.message ?? ''}`;
  }
  const failed = holding.find(({ type, reason }) => type === 'PodResizeInProgress' && reason === 'Error');
  return failed && `its node failed to resize it: ${failed.message ?? ''}`;
}

function interruptionOf({ metadata, status = {} }: Pod, scratchMib: number): Interruption | undefined {
  const { reason, message = '', conditions = [] } = status;
  if (
    reason === 'Evicted' &&
    /^Usage of EmptyDir volume|ephemeral local storage usage exceeds|exceeded its local ephemeral/.test(message)
  )
    return scratchFull(scratchMib);
  const disruption = conditions.find(({ type, status: holds }) => type === 'DisruptionTarget' && holds === 'True');
  if (NODE_LOSSES.includes(disruption?.reason ?? '')) return { verdict: 'lost', evidence: 'its node was lost' };
  // Any other reason is the node's own: it evicted the pod, turned it away, or is shutting down.
  if (disruption ?? (reason && reason !== 'DeadlineExceeded'))
    return {
      verdict: 'host_pressure',
      evidence: `Kubernetes evicted it (${(message || (disruption?.message ?? '')).trim()})`,
    };
  return metadata.deletionTimestamp === undefined ? undefined : { verdict: 'lost', evidence: 'its pod was deleted' };
}
