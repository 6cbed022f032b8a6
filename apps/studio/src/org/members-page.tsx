import type { ReactNode } from 'react';
import { useAll } from '../api/hooks';
import { holds } from '../api/rights';
import { useMe } from '../shell/session';
import { Loaded } from '../ui/loaded';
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
          { title: 'Role', cell: ({ role }) => role ?? <span className="muted">only in projects</span> },
          {
            title: 'In projects',
            kind: 'below',
            cell: ({ projects }) => projects.length > 0 && <ProjectRoles org={org} roles={projects} />,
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
              {
                title: 'Role',
                cell: ({ role, projectId }) =>
                  projectId === null ? role : <ProjectRoles org={org} roles={[{ role, projectId }]} />,
              },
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

function ProjectRoles({
  org,
  roles,
}: {
  org: string;
  roles: readonly { role: string; projectId: string }[];
}): ReactNode {
  return (
    <Loaded query={useAll('listOrgProjects', { org }, { everyMs: false })} isInline>
      {(projects) => {
        const nameOf = (projectId: string): string => projects.find(({ id }) => id === projectId)?.slug ?? projectId;
        return (
          <span className="wrapped">
            {roles.map(({ role, projectId }) => `${role} of ${nameOf(projectId)}`).join(', ')}
          </span>
        );
      }}
    </Loaded>
  );
}
