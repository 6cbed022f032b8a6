import { countOf, type Member, type Role } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { holds } from '../api/rights';
import { useMe } from '../shell/session';
import { FormButton } from '../ui/dialog';
import { Page, Section } from '../ui/page';
import { PagedTable } from '../ui/table';
import { When } from '../ui/text';
import { InviteButton, LeftBehindNotice, RoleField, UserText } from './member-parts';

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
              (member.role !== 'owner' || upTo === 'owner') && <Actions org={org} member={member} upTo={upTo} />,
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
                cell: ({ id, email }) => (
                  <FormButton
                    label="Withdraw"
                    title={`Withdraw the invitation of ${email}?`}
                    look="quiet"
                    isDangerous
                    send={() => client.call('revokeInvitation', { org, invitationId: id })}
                  />
                ),
              },
            ]}
          />
        </Section>
      )}
    </Page>
  );
}

function Actions({
  org,
  member: { user, role },
  upTo,
}: {
  org: string;
  member: Member;
  upTo: 'admin' | 'owner';
}): ReactNode {
  const where = { org, userId: user.id };
  return (
    <>
      <FormButton
        label="Change role"
        title={`The role of ${user.name}`}
        look="quiet"
        send={(typed) => client.call('setMemberRole', { ...where, body: { role: typed.text('role') as Role } })}
      >
        <RoleField upTo={upTo} current={role ?? 'viewer'} />
      </FormButton>
      <FormButton
        label="Remove"
        title={`Remove ${user.name} from ${org}?`}
        look="quiet"
        isDangerous
        send={() => client.call('removeMember', where)}
        after={(left) => <LeftBehindNotice {...left} />}
      >
        <p>
          Their sessions and keys stop working here within a second, and invitations to them or from them are withdrawn.
        </p>
      </FormButton>
    </>
  );
}
