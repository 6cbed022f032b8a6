import type { Secret, SecretChange } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useEnvironmentChoices, useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Check, Field, Select, TextArea, type Typed } from '../ui/form';

const value = <TextArea label="Value" name="value" required />;
const restart = <Check name="restart" label="Replace running workers" defaultChecked />;

export function NewSecret(): ReactNode {
  const { projectId } = useProject();
  const environments = useEnvironmentChoices('The whole project');
  const set = ({ name, environment }: Pick<Secret, 'name' | 'environment'>, typed: Typed): Promise<SecretChange> => {
    const request = { projectId, name, query: { restart: typed.has('restart') }, body: { value: typed.text('value') } };
    return environment === null
      ? client.call('setProjectSecret', request)
      : client.call('setEnvironmentSecret', { ...request, environment });
  };

  return (
    <FormButton
      label="Add secret"
      title="Add a secret"
      look="primary"
      send={(typed) => set({ name: typed.text('name'), environment: typed.optional('environment') ?? null }, typed)}
    >
      <Field label="Name" name="name" pattern="[A-Za-z_]\w*" hint="Letters, digits and underscores." />
      <Select label="For" name="environment" choices={environments} />
      {value}
      {restart}
    </FormButton>
  );
}

export function SecretActions({ secret }: { secret: Secret }): ReactNode {
  const { projectId } = useProject();
  const set = ({ name, environment }: Pick<Secret, 'name' | 'environment'>, typed: Typed): Promise<SecretChange> => {
    const request = { projectId, name, query: { restart: typed.has('restart') }, body: { value: typed.text('value') } };
    return environment === null
      ? client.call('setProjectSecret', request)
      : client.call('setEnvironmentSecret', { ...request, environment });
  };
  const remove = ({ name, environment }: Secret, typed: Typed): Promise<SecretChange> => {
    const request = { projectId, name, query: { restart: typed.has('restart') } };
    return environment === null
      ? client.call('deleteProjectSecret', request)
      : client.call('deleteEnvironmentSecret', { ...request, environment });
  };

  return (
    <>
      <FormButton label="Replace" title={`Replace ${secret.name}`} look="quiet" send={(typed) => set(secret, typed)}>
        {value}
        {restart}
      </FormButton>
      <FormButton
        label="Delete"
        title={`Delete ${secret.name}?`}
        look="quiet"
        isDangerous
        send={(typed) => remove(secret, typed)}
      >
        {restart}
      </FormButton>
    </>
  );
}
