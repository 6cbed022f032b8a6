import type { Secret, SecretChange } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useEnvironmentChoices, useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Check, Field, Select, TextArea, type Typed } from '../ui/form';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { When } from '../ui/text';
import { ImportSecrets } from './import-secrets';

export function SecretsPage(): ReactNode {
  const { projectId, can } = useProject();
  const environments = useEnvironmentChoices('The whole project');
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
  const value = <TextArea label="Value" name="value" required />;
  const restart = <Check name="restart" label="Replace running workers" defaultChecked />;

  return (
    <Page
      title="Secrets"
      lead="Workers get them as variables. An environment’s own wins. Nobody can read a value back."
      actions={
        can('set_secrets') && (
          <>
            <ImportSecrets />
            <FormButton
              label="Add secret"
              title="Add a secret"
              look="primary"
              send={(typed) =>
                set({ name: typed.text('name'), environment: typed.optional('environment') ?? null }, typed)
              }
            >
              <Field label="Name" name="name" pattern="[A-Za-z_]\w*" hint="Letters, digits and underscores." />
              <Select label="For" name="environment" choices={environments} />
              {value}
              {restart}
            </FormButton>
          </>
        )
      }
    >
      <PagedTable
        label="Secrets"
        list="listProjectSecrets"
        request={{ projectId }}
        keyOf={({ name, environment }) => `${name} ${environment ?? ''}`}
        empty="There are no secrets."
        columns={[
          { title: 'Name', cell: ({ name }) => <code>{name}</code> },
          { title: 'Set on', cell: ({ environment }) => environment ?? 'the project' },
          { title: 'Updated', kind: 'extra', cell: ({ updatedAt }) => <When at={updatedAt} /> },
          can('set_secrets') && {
            cell: (secret) => (
              <>
                <FormButton
                  label="Replace"
                  title={`Replace ${secret.name}`}
                  look="quiet"
                  send={(typed) => set(secret, typed)}
                >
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
            ),
          },
        ]}
      />
    </Page>
  );
}
