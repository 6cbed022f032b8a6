import type { Deployment } from '@berthage/contracts';
import { type DeploymentRow, toDeployment } from '@berthage/deployments';
import type { Queries } from '@berthage/platform';
import { rolloutWaitsFor } from './rollout-wait';
import { findWorkersForHealth } from './worker-lists.store';
import { statusOf } from './workers.store';

const UNHEALTHY_AFTER_OOM_MS = 5 * 60_000;

/** A live deployment is healthy while it has its minimum of workers and none has lately run out of memory. */
export async function withHealth(db: Queries, deployments: readonly DeploymentRow[]): Promise<Deployment[]> {
  const environmentIds = [...new Set(deployments.map(({ environmentId }) => environmentId))];
  const workers = await findWorkersForHealth(db, environmentIds, new Date(Date.now() - UNHEALTHY_AFTER_OOM_MS));

  return deployments.map((deployment) => {
    const own = workers.filter(({ deploymentId }) => deploymentId === deployment.id);
    const count = (...statuses: string[]): number =>
      own.filter((worker) => worker.role === 'main' && statuses.includes(statusOf(worker))).length;
    const parking = own.filter(({ status, parkedAt }) => status === 'draining' && parkedAt !== null).length;
    const healthy =
      deployment.endedAt === null &&
      count('ready', 'parked') + parking >= deployment.environment.minReplicas &&
      !own.some((worker) => statusOf(worker) === 'exited');
    return toDeployment(deployment, {
      healthy,
      waitingFor: rolloutWaitsFor(
        deployment,
        workers.filter(({ environmentId }) => environmentId === deployment.environmentId),
      ),
      workers: { starting: count('starting'), ready: count('ready'), draining: count('draining') },
    });
  });
}
