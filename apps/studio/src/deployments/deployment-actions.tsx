import type { ChangeReport, Deployment, Environment } from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { useLocation } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { useEnvironments, useProject } from '../project/context';
import { DialogButton } from '../ui/dialog';
import { Select } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';
import { PreviewedForm } from '../ui/previewed-form';
import { ShortId, SizeText, When } from '../ui/text';

interface Props {
  deployment: Deployment;
  close: () => void;
}

export function DeploymentActions({ deployment }: { deployment: Deployment }): ReactNode {
  const { environment, activatedAt } = deployment;
  const others = (lastKnown(useEnvironments()) ?? []).filter(
    ({ name, hosting }) => name !== environment && hosting === 'managed',
  );
  if (!useProject().can('deploy')) return null;
  return (
    <>
      {(isCurrent(deployment) || activatedAt !== null) && (
        <DialogButton label={rollBackLabel(deployment)} title={`Roll back ${environment}`}>
          {(close) => <RollBack deployment={deployment} close={close} />}
        </DialogButton>
      )}
      {others.length > 0 && activatedAt !== null && (
        <DialogButton label="Promote" title="Promote this code" look="primary">
          {(close) => <Promote deployment={deployment} others={others} close={close} />}
        </DialogButton>
      )}
    </>
  );
}

const isCurrent = ({ status }: Deployment): boolean => status === 'active' || status === 'rolling_out';
const rollBackLabel = (deployment: Deployment): string => (isCurrent(deployment) ? 'Roll back' : 'Roll back to this');

/** The new deployment's page follows its rollout. */
function useFollow(): (answer: object) => void {
  const [, navigate] = useLocation();
  return (answer) => navigate(`/deployments/${(answer as Deployment).id}`);
}

function RollBack({ deployment, close }: Props): ReactNode {
  const { id, projectId, environment } = deployment;
  const body = isCurrent(deployment) ? {} : { deploymentId: id };
  return (
    <PreviewedForm
      previewKey={['rollBack', id]}
      send={(api, mode) => api.send('rollBack', { projectId, environment, body, ...mode })}
      submit={rollBackLabel(deployment)}
      close={close}
      onDone={useFollow()}
      preview={(answer) => (
        <Release report={answer as ChangeReport} codeFrom={(answer as ChangeReport).codeFrom ?? id} />
      )}
    />
  );
}

function Promote({ deployment: { id, projectId }, others, close }: Props & { others: Environment[] }): ReactNode {
  const names = others.map(({ name }) => name);
  const [environment, setEnvironment] = useState(names.includes('production') ? 'production' : (names[0] ?? ''));
  return (
    <PreviewedForm
      previewKey={['promote', id, environment]}
      send={(api, mode) => api.send('promote', { projectId, environment, body: { deploymentId: id }, ...mode })}
      submit="Promote"
      close={close}
      onDone={useFollow()}
      preview={(answer) => <Release report={answer as ChangeReport} codeFrom={id} />}
    >
      <Select
        label="To"
        name="environment"
        choices={names}
        value={environment}
        onChange={({ target }) => setEnvironment(target.value)}
        hint="It gets the same artifact, byte for byte."
      />
    </PreviewedForm>
  );
}

function Release({ report: { changes }, codeFrom }: { report: ChangeReport; codeFrom: string }): ReactNode {
  const query = useApi('getDeployment', { deploymentId: codeFrom }, { everyMs: false });
  return changes.map(({ environment, to, replacesWorkers }) => (
    <div key={environment} className="stack">
      <Loaded query={query}>
        {({ id, source, createdAt }) => (
          <p>
            {environment} gets the code of <ShortId of={id} />, deployed <When at={createdAt} />
            {source?.commit && (
              <>
                , commit <code>{source.commit.slice(0, 7)}</code>
              </>
            )}
            {source?.message && (
              <>
                {' '}
                (<q>{source.message.split('\n')[0]}</q>)
              </>
            )}
            .
          </p>
        )}
      </Loaded>
      <Notice tone={replacesWorkers ? 'plain' : 'warn'}>
        <p>
          {replacesWorkers
            ? 'Its workers are replaced, one at a time.'
            : `${environment} is not running, and this starts it.`}{' '}
          It runs on <SizeText of={to} />, with its own present secrets.
        </p>
      </Notice>
    </div>
  ));
}
