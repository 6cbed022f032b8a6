import type { TokenScope } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { HELD_COLUMNS } from '../account/credential-parts';
import { useProject } from '../project/context';
import { Page, Section } from '../ui/page';
import { type Column, PagedTable } from '../ui/table';
import { DeleteTrust, NewToken, NewTrust, RevokeToken } from './token-actions';

const RIGHTS: Column<{ scopes: TokenScope[]; environment: string | null }> = {
  title: 'May',
  cell: ({ scopes, environment }) => scopes.join(', ') + (environment === null ? '' : ` in ${environment}`),
};

export function TokensPage(): ReactNode {
  const { projectId, can } = useProject();
  return (
    <Page title="Tokens" lead="For CI and applications. None can change a size.">
      <Section title="Service tokens" actions={can('administer') && <NewToken />}>
        <PagedTable
          label="Service tokens"
          list="listServiceTokens"
          request={{ projectId }}
          keyOf={({ id }) => id}
          empty="There are no service tokens."
          columns={[
            ...HELD_COLUMNS,
            RIGHTS,
            {
              cell: ({ id, name }) => <RevokeToken id={id} name={name} />,
            },
          ]}
        />
      </Section>
      <Section
        title="Trusts"
        lead="A CI job exchanges its own OIDC token for a short-lived one, so no secret is stored."
        actions={can('administer') && <NewTrust />}
      >
        <PagedTable
          label="Trusts"
          list="listTrusts"
          request={{ projectId }}
          keyOf={({ id }) => id}
          empty="No CI job is trusted."
          columns={[
            { title: 'Name', cell: ({ name }) => <span className="clipped short">{name}</span> },
            { title: 'Id', kind: 'extra', cell: ({ id }) => <code>{id}</code> },
            RIGHTS,
            {
              title: 'Jobs with',
              kind: 'wide extra',
              cell: ({ claims }) =>
                Object.entries(claims).map(([claim, values]) => (
                  <small key={claim}>
                    {claim}={values.join(' or ')}
                  </small>
                )),
            },
            {
              cell: ({ id, name }) => <DeleteTrust id={id} name={name} />,
            },
          ]}
        />
      </Section>
    </Page>
  );
}
