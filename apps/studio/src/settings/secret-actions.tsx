import type { Secret, SecretChange } from '@berthage/contracts';
import type { ReactNode } from 'react';
import type { Intent } from '../api/intent';
import { expecting } from '../api/preconditions';
import { useEnvironmentChoices, useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Field, Select, TextArea, type Typed, useTyped } from '../ui/form';
import { RestartField, secretRollouts } from './secret-parts';

/** `updatedAt` is missing for a secret that is not there yet. */
type Target = Pick<Secret, 'name' | 'environment'> & { projectId: string; updatedAt?: string };

function queryFor({ updatedAt }: Target, typed: Typed): { restart: boolean; expect: string } {
  return { restart: typed.has('restart'), ...expecting(updatedAt === undefined ? null : { updatedAt }) };
}

function set(target: Target, typed: Typed, api: Intent): Promise<SecretChange> {
  const { projectId, name, environment } = target;
  const request = { projectId, name, query: queryFor(target, typed), body: { value: typed.text('value') } };
  return environment === null
    ? api.call('setProjectSecret', request)
    : api.call('setEnvironmentSecret', { ...request, environment });
}

function remove(target: Target, typed: Typed, api: Intent): Promise<SecretChange> {
  const { projectId, name, environment } = target;
  const request = { projectId, name, query: queryFor(target, typed) };
  return environment === null
    ? api.call('deleteProjectSecret', request)
    : api.call('deleteEnvironmentSecret', { ...request, environment });
}

export function NewSecret(): ReactNode {
  const { projectId } = useProject();
  return (
    <FormButton
      label="Add secret"
      title="Add a secret"
      look="primary"
      send={(typed, api) =>
        set({ projectId, name: typed.text('name'), environment: typed.optional('environment') ?? null }, typed, api)
      }
      after={secretRollouts}
    >
      <NewSecretFields />
    </FormButton>
  );
}

function NewSecretFields(): ReactNode {
  const typed = useTyped();
  return (
    <>
      <Field label="Name" name="name" hint="Letters, digits and underscores." />
      <Select label="For" name="environment" choices={useEnvironmentChoices('The whole project')} />
      <TextArea label="Value" name="value" required />
      <RestartField names={[typed?.text('name') ?? '']} environment={typed?.optional('environment') ?? null} />
    </>
  );
}

export function SecretActions({ secret }: { secret: Secret }): ReactNode {
  const target = { ...secret, projectId: useProject().projectId };
  const whole = `${secret.name} of ${secret.environment ?? 'the project'}`;
  const restart = <RestartField names={[secret.name]} environment={secret.environment} />;
  return (
    <>
      <FormButton
        label="Replace"
        title={`Replace ${whole}`}
        look="quiet"
        send={(typed, api) => set(target, typed, api)}
        after={secretRollouts}
      >
        <TextArea label="Value" name="value" required hint="The old value cannot be brought back." />
        {restart}
      </FormButton>
      <FormButton
        label="Delete"
        title={`Delete ${whole}?`}
        look="quiet"
        isDangerous
        send={(typed, api) => remove(target, typed, api)}
        after={secretRollouts}
      >
        {restart}
      </FormButton>
    </>
  );
}
