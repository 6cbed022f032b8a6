import type { ReactNode } from 'react';
import { OidcButton } from '../entry/parts';
import { useMe } from '../shell/session';
import { Facts, Page, Section } from '../ui/page';
import { PagedTable } from '../ui/table';
import { ChangeName, NewKey, RevokeKey, SetPassword } from './account-actions';
import { HELD_COLUMNS } from './credential-parts';
import { Memberships } from './memberships';

export function AccountPage(): ReactNode {
  const { name, email, hasPassword, hasOidc } = useMe().user;
  return (
    <Page title="Your account">
      <div className="card stack">
        <Facts
          of={{
            Name: name,
            Email: email ?? 'Not set',
            Password: hasPassword ? 'Set' : 'Not set',
            'Single sign-on': hasOidc && 'Linked',
          }}
        />
        <div className="row">
          <ChangeName />
          <SetPassword />
          {!hasOidc && <OidcButton verb="Link" flow={{ link: true, returnTo: '/account' }} />}
        </div>
      </div>
      <Section
        title="Personal keys"
        lead="For the CLI and your scripts. A key has your present rights, or fewer."
        actions={<NewKey />}
      >
        <PagedTable
          label="Personal keys"
          list="listKeys"
          request={{}}
          keyOf={({ id }) => id}
          empty="You have no keys."
          columns={[
            ...HELD_COLUMNS,
            { title: 'Limited to', cell: ({ role, org }) => [role, org].filter(Boolean).join(' in ') },
            {
              cell: (key) => <RevokeKey of={key} />,
            },
          ]}
        />
      </Section>
      <Memberships />
    </Page>
  );
}
