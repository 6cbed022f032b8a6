import type { ProjectMember } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { holds } from '../api/rights';
import { InviteButton, LeftBehindNotice, RoleField, UserText } from '../org/member-parts';
import { useProject } from '../project/context';
import { useMe } from '../shell/session';
import { FormButton } from '../ui/dialog';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';

export function ProjectMembersPage(): ReactNode {
  const { project, projectId, can } = useProject();
  const me = useMe();
  return (
    <Page
      title="Members"
      lead={
        <>
          A role in{' '}
          {holds(me, 'list_members', project.org) ? (
            <Link href={`~/orgs/${project.org}/members`}>the organization</Link>
          ) : (
            'the organization'
          )}{' '}
          holds here too, and can be raised for this project.
        </>
      }
      actions={
        holds(me, 'administer', project.org) && <InviteButton org={project.org} projectId={projectId} upTo="admin" />
      }
    >
      <PagedTable
        label="Members"
        list="listProjectMembers"
        request={{ projectId }}
        keyOf={({ user }) => user.id}
        empty="Nobody has a role here."
        columns={[
          { title: 'Member', cell: ({ user }) => <UserText of={user} /> },
          { title: 'Role', cell: ({ role }) => role },
          {
            title: 'Held in',
            kind: 'extra',
            cell: ({ role, orgRole }) => (role === orgRole ? 'the organization' : 'this project'),
          },
          can('administer') && { cell: (member) => <Actions member={member} /> },
        ]}
      />
    </Page>
  );
}

function Actions({ member: { user, role, orgRole, projectRole } }: { member: ProjectMember }): ReactNode {
  const where = { projectId: useProject().projectId, userId: user.id };
  return (
    <>
      {orgRole !== 'owner' && orgRole !== 'admin' && (
        <FormButton
          label="Change role"
          title={`The role of ${user.name} in this project`}
          look="quiet"
          send={(typed) => client.call('setProjectRole', { ...where, body: { role: typed.text('role') as 'admin' } })}
        >
          <RoleField upTo="admin" current={role} />
        </FormButton>
      )}
      {projectRole !== null && (
        <FormButton
          label="Remove"
          title={`Take away the role of ${user.name} in this project?`}
          look="quiet"
          isDangerous
          send={() => client.call('clearProjectRole', where)}
          after={(left) => <LeftBehindNotice {...left} />}
        >
          <p>{orgRole === null ? 'They will no longer see it.' : `They stay a ${orgRole} of the organization.`}</p>
        </FormButton>
      )}
    </>
  );
}
