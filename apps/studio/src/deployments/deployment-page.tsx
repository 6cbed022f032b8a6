import type { Deployment, Worker } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { MemoryMeter } from '../memory/memory-meter';
import { WorkerSize } from '../memory/worker-size';
import { SIZE_SOURCES } from '../sizes/size-sources';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';
import { Facts, Page, Section } from '../ui/page';
import { Lines } from '../ui/payload';
import { Table } from '../ui/table';
import { Badge, ShortId, SizeText, When } from '../ui/text';
import { DeploymentActions } from './deployment-actions';
import { DeploymentLogs } from './deployment-logs';

const FOLLOW_MS = 1000;

export function DeploymentPage({ deploymentId }: { deploymentId: string }): ReactNode {
  const query = useApi('getDeployment', { deploymentId }, { everyMs: FOLLOW_MS });
  const data = lastKnown(query);
  return (
    <Page
      title={data ? `Deployment to ${data.environment}` : 'Deployment'}
      beside={data && <Badge of={data.status} />}
      lead={<code>{deploymentId}</code>}
      actions={data && <DeploymentActions deployment={data} />}
    >
      <Loaded query={query}>{(deployment) => <Details deployment={deployment} />}</Loaded>
    </Page>
  );
}

function Details({ deployment }: { deployment: Deployment }): ReactNode {
  const { id, status, size, sizeSource, reason, source, workflows, error, notes, healthy } = deployment;
  return (
    <>
      {error && (
        <Notice tone="bad">
          <p>{error.message}</p>
          {error.lastLogLines.length > 0 && <Lines label="Last lines">{error.lastLogLines.join('\n')}</Lines>}
        </Notice>
      )}
      {deployment.waitingFor && (
        <p role="status" className="wrapped">
          The rollout is waiting for {deployment.waitingFor}.
        </p>
      )}
      {notes.map((note) => (
        <Notice key={note} tone="warn">
          {note}
        </Notice>
      ))}
      <div className="card">
        <Facts
          of={{
            Size: (
              <span className="row">
                <SizeText of={size} /> {status === 'rolling_out' && <Badge of={status} />}
              </span>
            ),
            'Size from': SIZE_SOURCES[sizeSource],
            Health: status === 'active' && <Badge of={healthy ? 'healthy' : 'unhealthy'} />,
            Reason: reason,
            Created: <When at={deployment.createdAt} />,
            Artifact: <ShortId of={deployment.artifactId} />,
            Commit: source?.commit && `${source.commit.slice(0, 8)} ${source.message ?? ''}`,
            Workflows: workflows?.join(', '),
          }}
        />
      </div>
      <Workers deployment={deployment} />
      <Section title="Logs">
        <DeploymentLogs deploymentId={id} />
      </Section>
    </>
  );
}

/** While it is the environment's deployment, the workers that it replaces are shown beside its own. */
function Workers({
  deployment: { id, projectId, environment, createdAt, endedAt },
}: {
  deployment: Deployment;
}): ReactNode {
  const live = useApi('listWorkers', { projectId, environment }, { everyMs: FOLLOW_MS });
  const exited =
    lastKnown(useApi('listWorkers', { projectId, environment, query: { status: 'exited', limit: 50 } }))?.items ?? [];
  const belongs = (worker: Worker): boolean =>
    worker.deploymentId === id || (endedAt === null && (worker.exitedAt === null || worker.exitedAt > createdAt));
  return (
    <Section title="Workers">
      <Loaded query={live}>
        {({ items }) => (
          <Table
            label="Workers"
            items={[...new Map([...items, ...exited].map((worker) => [worker.id, worker])).values()]
              .filter(belongs)
              .slice(0, 100)}
            keyOf={(worker) => worker.id}
            empty="It has no recent workers."
            columns={[
              { title: 'Worker', cell: (worker) => <ShortId of={worker.id} /> },
              {
                title: 'From',
                cell: ({ deploymentId, role }) =>
                  deploymentId === id ? (
                    role === 'side' ? (
                      'this one (side)'
                    ) : (
                      'this one'
                    )
                  ) : (
                    <Link href={`/deployments/${deploymentId ?? ''}`}>earlier</Link>
                  ),
              },
              { title: 'Status', cell: ({ status, exit }) => <Badge of={exit?.verdict ?? status} /> },
              { title: 'Size', kind: 'extra', cell: (row) => <WorkerSize of={row} /> },
              {
                title: 'Memory',
                kind: 'wide extra',
                cell: (worker) =>
                  worker.exit ? (
                    <span className="muted clipped">{worker.exit.evidence}</span>
                  ) : (
                    <MemoryMeter worker={worker} />
                  ),
              },
              { title: 'Started', kind: 'extra', cell: (worker) => <When at={worker.createdAt} /> },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}
