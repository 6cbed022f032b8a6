import { mibOf, parseQuantity } from '@berthage/contracts';
import { LABELS, type Progress } from '../containers/engine';
import { scratchFull } from '../exit-report';
import type { Interruption } from '../runtime';

interface Reasoned {
  reason?: string;
  message?: string;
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
  spec: { activeDeadlineSeconds?: number };
  status?: Reasoned & {
    phase?: string;
    conditions?: (Reasoned & { type: string; status: string })[];
    containerStatuses?: {
      image: string;
      resources?: { limits?: { memory?: string } };
      state?: { waiting?: Reasoned; running?: object; terminated?: Reasoned & { exitCode: number } };
    }[];
  };
}

const PULL_FAILURES = ['ErrImagePull', 'ImagePullBackOff', 'InvalidImageName', 'ErrImageNeverPull'];
const NODE_LOSSES = ['DeletionByTaintManager', 'DeletionByPodGC'];

export function progressOf(pod: Pod, scratchMib: number, isDeleted = false): Progress {
  const { phase, conditions = [], containerStatuses: [container] = [] } = pod.status ?? {};
  const { waiting, running, terminated } = container?.state ?? {};
  if (terminated?.reason === 'StartError')
    return { phase: 'pending', obstacle: `its container could not start: ${terminated.message ?? ''}`, isFinal: true };

  // The container's status comes seconds before the pod's, and only the pod's tells of an eviction.
  const isOom = terminated?.reason === 'OOMKilled';
  const isExplained = isOom || (terminated !== undefined && pod.spec.activeDeadlineSeconds !== undefined);
  if (isExplained || isDeleted || phase === 'Failed' || phase === 'Succeeded') {
    const exitCode = terminated?.reason === 'ContainerStatusUnknown' ? null : (terminated?.exitCode ?? null);
    const interruption = interruptionOf(pod, scratchMib);
    return { phase: 'ended', ending: { exitCode, kernelKill: isOom ? 'own_limit' : 'none', interruption } };
  }
  if (running ?? terminated) return { phase: 'running', resizeObstacle: resizeObstacleOf(pod) };

  const { reason = '', message = reason } = waiting ?? {};
  if (PULL_FAILURES.includes(reason)) {
    const obstacle = `the image ${container?.image ?? ''} could not be pulled: ${message}`;
    return { phase: 'pending', obstacle, isFinal: reason !== 'ErrImagePull' };
  }
  if (reason.endsWith('Error')) return { phase: 'pending', obstacle: `its container could not be created: ${message}` };
  const unplaced = conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  return { phase: 'pending', obstacle: unplaced && `no node fits it: ${unplaced.message ?? ''}` };
}

/** The spec has the limit that was asked for, and the status has the one in force, if the kubelet can resize. */
export function memoryLimitOf({ metadata, status }: Pod): number {
  const quantity = parseQuantity(status?.containerStatuses?.[0]?.resources?.limits?.memory ?? '');
  return quantity ? mibOf(quantity) : Number(metadata.labels?.[LABELS.memoryMib]);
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
