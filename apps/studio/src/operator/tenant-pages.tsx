import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { UserText } from '../org/member-parts';
import { TextFilter, useFilter } from '../ui/filters';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, When } from '../ui/text';
import { EditOrg, NewOrg, UserActions } from './tenant-actions';

export function OrgsPage(): ReactNode {
  return (
    <Page title="Organizations" actions={<NewOrg />}>
      <PagedTable
        label="Organizations"
        list="listOrgs"
        request={{}}
        keyOf={({ id }) => id}
        empty="There are no organizations."
        columns={[
          { title: 'Organization', cell: ({ slug }) => <Link href={`~/orgs/${slug}`}>{slug}</Link> },
          { title: 'Plan', cell: ({ plan }) => plan },
          { title: 'Status', cell: ({ suspended }) => <Badge of={suspended ? 'suspended' : 'active'} /> },
          { title: 'Created', kind: 'extra', cell: ({ createdAt }) => <When at={createdAt} /> },
          {
            cell: (org) => <EditOrg org={org} />,
          },
        ]}
      />
    </Page>
  );
}

export function UsersPage(): ReactNode {
  return (
    <Page title="Users" actions={<TextFilter name="email" label="Email" />}>
      <PagedTable
        label="Users"
        list="listUsers"
        request={{ query: { email: useFilter('email')[0] } }}
        keyOf={({ id }) => id}
        empty="Nobody has that email."
        columns={[
          { title: 'User', cell: (user) => <UserText of={user} /> },
          { title: 'Operator', kind: 'extra', cell: ({ operator }) => operator && 'yes' },
          { cell: (user) => <UserActions user={user} /> },
        ]}
      />
    </Page>
  );
}
