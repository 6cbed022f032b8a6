import { type Deployment, describeCode } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { useEnvironments } from '../project/context';
import { SIZE_SOURCES } from '../sizes/size-sources';
import { RecordPage } from '../project/record-page';
import { Trouble } from '../ui/loaded';
import { LastLines } from '../ui/logs';
import { Notice } from '../ui/notice';
import { Facts, Section } from '../ui/page';
import { Badge, ShortId, SizeText, When } from '../ui/text';
import { DeploymentActions } from './deployment-actions';
import { DeploymentLogs } from './deployment-logs';
import { DeploymentWorkers } from './deployment-workers';

const FOLLOW_MS = 1000;

export function DeploymentPage({ deploymentId }: { deploymentId: string }): ReactNode {
  const query = useApi('getDeployment', { deploymentId }, { everyMs: FOLLOW_MS });
  const environments = useEnvironments();
  return (
    <RecordPage
      kind="Deployment"
      id={deploymentId}
      query={query}
      projectIdOf={({ projectId }) => projectId}
      head={(deployment) => ({
        title: `Deployment to ${deployment.environment}`,
        beside: <Badge of={deployment.status} />,
        actions: (
          <>
            <Trouble with={environments} />
            <DeploymentActions deployment={deployment} />
          </>
        ),
      })}
    >
      {(deployment) => <Details deployment={deployment} />}
    </RecordPage>
  );
}

function Details({ deployment }: { deployment: Deployment }): ReactNode {
  const { id, status, size, sizeSource, reason, source, workflows, error, notes, healthy } = deployment;
  return (
    <>
      {error && (
        <Notice tone="bad">
          <p>{error.message}</p>
          {error.lastLogLines.length > 0 && <LastLines lines={error.lastLogLines} />}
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
            Code: describeCode(deployment),
            Branch: source?.ref?.replace('refs/heads/', ''),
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
            Workflows: workflows?.join(', '),
          }}
        />
      </div>
      <DeploymentWorkers deployment={deployment} />
      <Section title="Logs">
        <DeploymentLogs deploymentId={id} />
      </Section>
    </>
  );
}
