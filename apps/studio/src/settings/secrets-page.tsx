import type { ReactNode } from 'react';
import { useProject } from '../project/context';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { When } from '../ui/text';
import { ImportSecrets } from './import-secrets';
import { NewSecret, SecretActions } from './secret-actions';

export function SecretsPage(): ReactNode {
  const { projectId, can } = useProject();

  return (
    <Page
      title="Secrets"
      lead="Workers get them as variables. An environment’s own wins. Nobody can read a value back."
      actions={
        can('set_secrets') && (
          <>
            <ImportSecrets />
            <NewSecret />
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
            cell: (secret) => <SecretActions secret={secret} />,
          },
        ]}
      />
    </Page>
  );
}
