import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { holds } from '../api/rights';
import { InviteButton, UserText } from '../org/member-parts';
import { useProject } from '../project/context';
import { useMe } from '../shell/session';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { ProjectMemberActions } from './project-member-actions';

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
          can('administer') && { cell: (member) => <ProjectMemberActions member={member} /> },
        ]}
      />
    </Page>
  );
}
