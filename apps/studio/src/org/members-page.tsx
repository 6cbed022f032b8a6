import { countOf } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { holds } from '../api/rights';
import { useMe } from '../shell/session';
import { Page, Section } from '../ui/page';
import { PagedTable } from '../ui/table';
import { When } from '../ui/text';
import { MemberActions, WithdrawInvitation } from './member-actions';
import { InviteButton, UserText } from './member-parts';

export function MembersPage({ org }: { org: string }): ReactNode {
  const me = useMe();
  const isAdmin = holds(me, 'administer', org);
  const upTo = me.roles.some((held) => held.org === org && held.role === 'owner') ? 'owner' : 'admin';
  return (
    <Page title="Members" lead={`Of ${org}`} actions={isAdmin && <InviteButton org={org} upTo={upTo} />}>
      <PagedTable
        label="Members"
        list="listMembers"
        request={{ org }}
        keyOf={({ user }) => user.id}
        empty="There are no members."
        columns={[
          { title: 'Member', cell: ({ user }) => <UserText of={user} /> },
          { title: 'Role', cell: ({ role }) => role ?? <span className="muted">none</span> },
          {
            title: 'Own role in',
            kind: 'extra',
            cell: ({ projects }) => projects.length > 0 && countOf(projects.length, 'project'),
          },
          isAdmin && {
            cell: (member) =>
              (member.role !== 'owner' || upTo === 'owner') && <MemberActions org={org} member={member} upTo={upTo} />,
          },
        ]}
      />
      {isAdmin && (
        <Section title="Open invitations">
          <PagedTable
            label="Open invitations"
            list="listInvitations"
            request={{ org }}
            keyOf={({ id }) => id}
            empty="Nobody is invited."
            columns={[
              { title: 'Email', cell: ({ email }) => <span className="clipped short">{email}</span> },
              { title: 'Role', cell: ({ role, projectId }) => role + (projectId === null ? '' : ' of one project') },
              { title: 'Expires', kind: 'extra', cell: ({ expiresAt }) => <When at={expiresAt} /> },
              {
                cell: (invitation) => <WithdrawInvitation org={org} invitation={invitation} />,
              },
            ]}
          />
        </Section>
      )}
    </Page>
  );
}
