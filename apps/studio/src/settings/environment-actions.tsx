import type { Environment } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { hasCode } from '../api/client';
import { expecting } from '../api/preconditions';
import { Rollouts } from '../deployments/rollouts';
import { useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Check, Field } from '../ui/form';
import { Notice } from '../ui/notice';
import { ConfigureEnvironment } from './configure-environment';

export function EnvironmentActions({ environment }: { environment: Environment }): ReactNode {
  const { id, projectId, name, hosting, status, deploymentId, cannotStart } = environment;
  const where = { projectId, environment: name };
  const query = expecting({ id, status, deploymentId });
  return (
    <>
      <ConfigureEnvironment environment={environment} />
      {hosting === 'managed' && status === 'running' && (
        <FormButton
          label="Stop"
          title={`Stop ${name}?`}
          look="quiet"
          send={(_, api) => api.call('stopEnvironment', { ...where, query })}
        >
          <p>Its workers are drained. Unfinished runs wait until it is started again.</p>
        </FormButton>
      )}
      {status === 'stopped' && (
        <FormButton
          label="Start"
          title={`Start ${name}?`}
          look="quiet"
          send={(_, api) => api.call('startEnvironment', { ...where, query })}
          after={(started) => (
            <Rollouts
              changes={[{ environment: name, deploymentId: started.deploymentId }]}
              ifFailed={() => 'It has no workers, so its runs go on waiting.'}
            />
          )}
        >
          <p>Its last code is deployed again, at its present size.</p>
          {cannotStart && <Notice tone="warn">{cannotStart}</Notice>}
        </FormButton>
      )}
      {useProject().can('administer') && (
        <FormButton
          label="Delete"
          title={`Delete ${name}?`}
          look="quiet"
          isDangerous
          send={(typed, api) =>
            api
              .call('deleteEnvironment', { ...where, query: { ...query, force: typed.has('force') } })
              .catch(explainInUse)
          }
        >
          <p>Its workers, runs, secrets and tokens go with it.</p>
          <DeletionFields name={name} />
        </FormButton>
      )}
    </>
  );
}

export function DeletionFields({ name }: { name: string }): ReactNode {
  return (
    <>
      <Field label={`Type ${name} to confirm`} pattern={name} />
      <Check name="force" label="Cancel unfinished runs" />
    </>
  );
}

/** The server's own refusal speaks of a flag. */
export function explainInUse(error: unknown): never {
  if (!hasCode(error, 'IN_USE')) throw error;
  throw new Error('It has unfinished runs. Wait for them, or tick “Cancel unfinished runs”.', { cause: error });
}
