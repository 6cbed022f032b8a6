import type { DeploymentRow } from '@berthage/deployments';
import type { WorkerRecord } from './workers.store';

/** What keeps a rollout from its next step, in words that follow "waiting for". `workers` are those of its environment. */
export function rolloutWaitsFor(deployment: DeploymentRow, workers: readonly WorkerRecord[]): string | null {
  if (deployment.status !== 'rolling_out') return null;
  if (deployment.heldBackSince !== null) return 'memory on the host';
  const starting = workers.find(({ status, deploymentId }) => status === 'starting' && deploymentId === deployment.id);
  if (starting) return `the new worker ${starting.id} to become ready`;

  const draining = workers.find(({ status, stopAfter }) => status === 'draining' && stopAfter !== null);
  if (draining?.stopAfter && draining.killAfter) {
    const [stopAt, killAt] = [draining.stopAfter.toISOString(), draining.killAfter.toISOString()];
    const worker = `the ${draining.role === 'side' ? 'side worker' : 'worker'} ${draining.id}`;
    return `${worker} to finish its open steps and drain. It is stopped at ${stopAt}, or by ${killAt} while an unsafe call is open`;
  }
  const hasBegun = workers.some(({ deploymentId }) => deploymentId === deployment.id);
  return hasBegun
    ? 'a place and room in the quota for its next worker'
    : 'its first worker, which needs its code installed, a place, and room in the quota';
}
