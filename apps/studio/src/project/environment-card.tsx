import { type Backlog, type Deployment, describeCode, type Environment, type Worker } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useAll, useApi } from '../api/hooks';
import { lastKnown, type Reading } from '../api/reading';
import { MemoryMeter } from '../memory/memory-meter';
import { ChangeSizeButton } from '../sizes/change-size';
import { EnvironmentSize } from '../sizes/environment-size';
import { Loaded, Loading } from '../ui/loaded';
import { Facts } from '../ui/page';
import { Badge, When, wordsFor } from '../ui/text';

const METERS = 4;

export function EnvironmentCard({
  environment,
  backlog,
}: {
  environment: Environment;
  backlog: Reading<Backlog>;
}): ReactNode {
  const { projectId, name, hosting, status, size, deploymentId } = environment;
  const isManaged = hosting === 'managed';
  const hasWorkers = !isManaged || status !== 'not_deployed';
  const deployment = useApi('getDeployment', { deploymentId: deploymentId ?? '' }, { enabled: deploymentId !== null });
  const workers = useAll('listWorkers', { projectId, environment: name }, { enabled: hasWorkers });
  const deployed = lastKnown(deployment);
  return (
    <article className="card stack" aria-label={name}>
      <div className="row apart">
        <h3 className="wrapped">{name}</h3>
        {deploymentId === null ? (
          <Badge of={isManaged ? status : hosting} />
        ) : (
          deployed && <Badge of={healthOf(deployed)} />
        )}
      </div>
      <Facts
        of={{
          'Waiting for': deployed?.waitingFor,
          Size: size && <EnvironmentSize environment={environment} />,
          Workers: hasWorkers && (
            <Loaded query={workers} isInline>
              {countsOf}
            </Loaded>
          ),
          Backlog: hasWorkers && (
            <Loaded query={backlog} isInline>
              {({ environments }) => <BacklogText backlog={environments.find((one) => one.name === name)} />}
            </Loaded>
          ),
          Deployed: deploymentId !== null && (
            <Loaded query={deployment} isInline>
              {(loaded) => (
                <>
                  <Link href={`/deployments/${loaded.id}`}>
                    <When at={loaded.createdAt} />
                  </Link>
                  <small className="clipped">{describeCode(loaded)}</small>
                </>
              )}
            </Loaded>
          ),
        }}
      />
      {lastKnown(workers)
        ?.slice(0, METERS)
        .map((worker) => (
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

function healthOf({ status, healthy }: Deployment): string {
  return status === 'active' ? (healthy ? 'healthy' : 'unhealthy') : status;
}

function countsOf(workers: readonly Worker[]): string {
  const statuses = [...new Set(workers.map(({ status }) => status))];
  const count = (status: string): string =>
    `${workers.filter((worker) => worker.status === status).length} ${wordsFor(status)}`;
  return statuses.map(count).join(', ') || 'none';
}

function BacklogText({ backlog }: { backlog: Backlog['environments'][number] | undefined }): ReactNode {
  // The environment was made after the backlog was read.
  if (backlog === undefined) return <Loading isInline />;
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
