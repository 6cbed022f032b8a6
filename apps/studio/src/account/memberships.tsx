import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { LeaveOrg } from '../org/leave-org';
import { useMe } from '../shell/session';
import { Section } from '../ui/page';
import { Table } from '../ui/table';

export function Memberships(): ReactNode {
  const { roles } = useMe();
  const roleIn = (org: string): string =>
    roles.find((held) => held.org === org && held.projectId === null)?.role ?? 'in some projects only';
  return (
    <Section title="Your organizations">
      <Table
        label="Your organizations"
        items={[...new Set(roles.map(({ org }) => org))]}
        keyOf={(org) => org}
        empty="You are in no organization."
        columns={[
          {
            title: 'Organization',
            cell: (org) => (
              <Link href={`~/orgs/${org}`} className="wrapped">
                {org}
              </Link>
            ),
          },
          { title: 'Role', cell: roleIn },
          { cell: (org) => <LeaveOrg org={org} look="quiet" /> },
        ]}
      />
    </Section>
  );
}
