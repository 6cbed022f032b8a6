import { GITHUB_ACTIONS, type NewServiceToken, type TokenScope } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { ExpiryField, expiryOf } from '../account/credential-parts';
import { useEnvironmentChoices, useProject } from '../project/context';
import { Command, ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { Check, Field, Group, Select, TextArea, type Typed } from '../ui/form';

const SCOPES: Record<TokenScope, string> = {
  deploy: 'Deploy, promote, roll back and scale.',
  run: 'Start runs, and read their results.',
  read: 'Read what a viewer can.',
  secrets: 'Set and delete secrets.',
  worker: 'Join a customer-hosted environment.',
};

export function NewToken(): ReactNode {
  const { projectId, can } = useProject();
  if (!can('administer')) return null;
  return (
    <FormButton
      label="Create token"
      title="Create a service token"
      look="primary"
      send={(typed, api) =>
        api.call('createServiceToken', { projectId, body: { ...rightsOf(typed), expiresAt: expiryOf(typed) } })
      }
      after={({ token }) => <ShownOnce what="token" text={token} />}
    >
      <RightsFields />
      <ExpiryField />
    </FormButton>
  );
}

export function RevokeToken({ id, name }: { id: string; name: string }): ReactNode {
  const { projectId } = useProject();
  return (
    <FormButton
      label="Revoke"
      title={`Revoke ${name}?`}
      look="quiet"
      isDangerous
      send={(_, api) => api.call('revokeServiceToken', { projectId, tokenId: id })}
    >
      <p>Whatever uses it stops working within a second.</p>
    </FormButton>
  );
}

export function DeleteTrust({ id, name }: { id: string; name: string }): ReactNode {
  const { projectId } = useProject();
  return (
    <FormButton
      label="Delete"
      title={`Delete ${name}?`}
      look="quiet"
      isDangerous
      send={(_, api) => api.call('deleteTrust', { projectId, trustId: id })}
    >
      <p>The tokens that it gave out are revoked too.</p>
    </FormButton>
  );
}

function RightsFields(): ReactNode {
  return (
    <>
      <Field label="Name" name="name" maxLength={100} />
      <Group legend="Scopes">
        {Object.entries(SCOPES).map(([scope, hint]) => (
          <Check
            key={scope}
            name="scopes"
            value={scope}
            label={scope}
            hint={hint}
            defaultChecked={scope === 'deploy'}
          />
        ))}
      </Group>
      <Select label="In" name="environment" choices={useEnvironmentChoices()} />
    </>
  );
}

function rightsOf(typed: Typed): Omit<NewServiceToken, 'expiresAt'> {
  return {
    name: typed.text('name'),
    scopes: typed.all('scopes') as TokenScope[],
    environment: typed.optional('environment'),
  };
}

function claimsOf(text: string): Record<string, string[]> {
  const claims = new Map<string, string[]>();
  for (const line of text.split('\n').filter((one) => one.trim() !== '')) {
    const [, name, value] = /^\s*([^=]+?)\s*=\s*(.+?)\s*$/.exec(line) ?? [];
    if (name === undefined || value === undefined) throw new Error(`write each as NAME=VALUE, not as "${line}".`);
    claims.set(name, [...(claims.get(name) ?? []), value]);
  }
  return Object.fromEntries(claims);
}

export function NewTrust(): ReactNode {
  const { projectId, can } = useProject();
  if (!can('administer')) return null;
  return (
    <FormButton
      label="Add trust"
      title="Trust a CI job"
      send={(typed, api) =>
        api.call('createTrust', {
          projectId,
          body: { ...rightsOf(typed), issuer: typed.text('issuer').trim(), claims: typed.parsed('claims', claimsOf) },
        })
      }
      after={({ id }) => (
        <Command text={`berthage auth login --url ${location.origin} --trust ${id}`} note="Run this in the job." />
      )}
    >
      <RightsFields />
      <Field label="Issuer" name="issuer" type="url" defaultValue={GITHUB_ACTIONS} />
      <TextArea
        label="Claims"
        name="claims"
        required
        defaultValue={'repository_id=\nrepository_owner_id=\nref=refs/heads/main'}
        hint="One NAME=VALUE on each line."
      />
    </FormButton>
  );
}
