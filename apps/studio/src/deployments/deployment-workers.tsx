import type { Deployment, Worker } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { together } from '../api/reading';
import { MemoryMeter } from '../memory/memory-meter';
import { WorkerSize } from '../memory/worker-size';
import { Loaded } from '../ui/loaded';
import { Section } from '../ui/page';
import { Table } from '../ui/table';
import { Badge, ShortId, When } from '../ui/text';

const FOLLOW_MS = 1000;
const NEWEST_EXITED = 50;

/** Until it has ended, the workers that it replaced and those that are replacing it are shown beside its own. */
export function DeploymentWorkers({ deployment }: { deployment: Deployment }): ReactNode {
  const { id, projectId, environment, createdAt, endedAt } = deployment;
  const query = together(
    useApi('listWorkers', { projectId, environment }, { everyMs: FOLLOW_MS }),
    useApi('listWorkers', { projectId, environment, query: { status: 'exited', limit: NEWEST_EXITED } }),
  );
  // Ids begin with the time at which they were made.
  const isEarlier = ({ deploymentId }: Worker): boolean => (deploymentId ?? '') < id;
  const belongs = (worker: Worker): boolean =>
    worker.deploymentId === id ||
    (endedAt === null && (worker.exitedAt === null || (isEarlier(worker) && worker.exitedAt > createdAt)));
  const originOf = (worker: Worker): ReactNode => {
    if (worker.deploymentId === id) return worker.role === 'main' ? 'this one' : `this one (${worker.role})`;
    return <Link href={`/deployments/${worker.deploymentId ?? ''}`}>{isEarlier(worker) ? 'earlier' : 'later'}</Link>;
  };
  return (
    <Section title="Workers">
      <Loaded query={query}>
        {([live, exited]) => (
          <Table
            label="Workers"
            // A worker that exited between the two answers is in both.
            items={[...new Map([...live.items, ...exited.items].map((one) => [one.id, one])).values()].filter(belongs)}
            keyOf={(worker) => worker.id}
            empty="It has no recent workers."
            columns={[
              { title: 'Worker', cell: (worker) => <ShortId of={worker.id} /> },
              { title: 'From', cell: originOf },
              { title: 'Status', cell: ({ status, exit }) => <Badge of={exit?.verdict ?? status} /> },
              { title: 'Size', kind: 'below', cell: (row) => <WorkerSize of={row} /> },
              {
                title: 'Memory',
                kind: 'wide below',
                cell: (worker) =>
                  worker.exit ? (
                    <span className="muted clipped">{worker.exit.evidence}</span>
                  ) : (
                    <MemoryMeter worker={worker} />
                  ),
              },
              { title: 'Started', kind: 'below', cell: (worker) => <When at={worker.createdAt} /> },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}
