import type { Deployment } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useLocation } from 'wouter';
import { lastKnown } from '../api/reading';
import { client } from '../api/client';
import { useEnvironments, useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Select } from '../ui/form';

export function DeploymentActions({ deployment }: { deployment: Deployment }): ReactNode {
  const { id: deploymentId, environment, status, activatedAt } = deployment;
  const { projectId, can } = useProject();
  const [, navigate] = useLocation();
  const others = (lastKnown(useEnvironments()) ?? []).filter(
    ({ name, hosting }) => name !== environment && hosting === 'managed',
  );
  if (!can('deploy')) return null;

  const follow = (answer: object): void => navigate(`/deployments/${(answer as Deployment).id}`);
  const isCurrent = status === 'active' || status === 'rolling_out';
  return (
    <>
      {(isCurrent || activatedAt !== null) && (
        <FormButton
          label={isCurrent ? 'Roll back' : 'Roll back to this'}
          title={`Roll back ${environment}`}
          send={() => client.call('rollBack', { projectId, environment, body: isCurrent ? {} : { deploymentId } })}
          onDone={follow}
        >
          <p>
            {environment} goes back to {isCurrent ? 'the code that it ran before' : 'this deployment’s code'}, at its
            present size and with its present secrets.
          </p>
        </FormButton>
      )}
      {others.length > 0 && activatedAt !== null && (
        <FormButton
          label="Promote"
          title="Promote this code"
          look="primary"
          send={(typed) => client.call('promote', { projectId, environment: typed.text('to'), body: { deploymentId } })}
          onDone={follow}
        >
          <Select
            label="To"
            name="to"
            choices={others.map(({ name }) => name)}
            defaultValue={others.find(({ name }) => name === 'production')?.name}
            hint="The same artifact, byte for byte, at that environment’s own size."
          />
        </FormButton>
      )}
    </>
  );
}
