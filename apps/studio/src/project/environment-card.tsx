import type { Backlog, Environment, Worker } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { MemoryMeter } from '../memory/memory-meter';
import { ChangeSizeButton } from '../sizes/change-size';
import { Facts } from '../ui/page';
import { Badge, SizeText, When, wordsFor } from '../ui/text';

const METERS = 4;

type Waiting = Backlog['environments'][number];

export function EnvironmentCard({
  environment,
  backlog,
}: {
  environment: Environment;
  backlog: Waiting | undefined;
}): ReactNode {
  const { projectId, name, hosting, status, size, deploymentId } = environment;
  const isManaged = hosting === 'managed';
  const deployment = lastKnown(
    useApi('getDeployment', { deploymentId: deploymentId ?? '' }, { enabled: deploymentId !== null }),
  );
  const hasWorkers = !isManaged || status !== 'not_deployed';
  const workers =
    lastKnown(useApi('listWorkers', { projectId, environment: name }, { enabled: hasWorkers }))?.items ?? [];
  const health =
    deployment?.status === 'rolling_out' ? 'rolling_out' : deployment && (deployment.healthy ? 'healthy' : 'unhealthy');
  return (
    <article className="card stack" aria-label={name}>
      <div className="row apart">
        <h3>{name}</h3>
        <Badge of={isManaged ? (health ?? status) : hosting} />
      </div>
      <Facts
        of={{
          'Waiting for': deployment?.waitingFor,
          Size: size && <SizeText of={size} />,
          Workers: hasWorkers && countsOf(workers),
          Backlog: hasWorkers && backlog && <BacklogText backlog={backlog} />,
          Deployed: deployment && (
            <Link href={`/deployments/${deployment.id}`}>
              <When at={deployment.createdAt} />
            </Link>
          ),
        }}
      />
      {workers.slice(0, METERS).map((worker) => (
        <MemoryMeter key={worker.id} worker={worker} />
      ))}
      <div className="row apart last">
        <span className="row">
          {hasWorkers && <Link href={`/runs?environment=${name}`}>Runs</Link>}
          {hasWorkers && isManaged && <Link href={`/memory?environment=${name}`}>Memory</Link>}
        </span>
        <ChangeSizeButton environment={environment} />
      </div>
    </article>
  );
}

function countsOf(workers: readonly Worker[]): string {
  const statuses = [...new Set(workers.map(({ status }) => status))];
  const count = (status: string): string =>
    `${workers.filter((worker) => worker.status === status).length} ${wordsFor(status)}`;
  return statuses.map(count).join(', ') || 'none';
}

function BacklogText({ backlog }: { backlog: Waiting }): ReactNode {
  const statuses = (['queued', 'running', 'waiting', 'held'] as const).filter((status) => backlog[status] > 0);
  if (statuses.length === 0) return 'none';
  return (
    <span className="row">
      {statuses.map((status) => (
        <Link key={status} href={`/runs?environment=${backlog.name}&status=${status}`}>
          {((status === 'queued' && backlog.isCapped) || (status === 'waiting' && backlog.isWaitingCapped)) && 'over '}
          {backlog[status].toLocaleString('en-US')} {status}
        </Link>
      ))}
    </span>
  );
}
