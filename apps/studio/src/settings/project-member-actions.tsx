import type { ProjectMember } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { expecting } from '../api/preconditions';
import { LeftBehindNotice, RoleField } from '../org/member-parts';
import { useProject } from '../project/context';
import { FormButton } from '../ui/dialog';

export function ProjectMemberActions({
  member: { user, role, orgRole, projectRole },
}: {
  member: ProjectMember;
}): ReactNode {
  const where = { projectId: useProject().projectId, userId: user.id, query: expecting({ orgRole, projectRole }) };
  return (
    <>
      {orgRole !== 'owner' && orgRole !== 'admin' && (
        <FormButton
          label="Change role"
          title={`The role of ${user.name} in this project`}
          look="quiet"
          send={(typed, api) => api.call('setProjectRole', { ...where, body: { role: typed.text('role') as 'admin' } })}
        >
          <RoleField upTo="admin" above={orgRole} current={role} />
        </FormButton>
      )}
      {projectRole !== null && (
        <FormButton
          label="Remove"
          title={`Take away the role of ${user.name} in this project?`}
          look="quiet"
          isDangerous
          send={(_, api) => api.call('clearProjectRole', where)}
          after={(left) => <LeftBehindNotice {...left} />}
        >
          <p>{orgRole === null ? 'They will no longer see it.' : `They stay a ${orgRole} of the organization.`}</p>
        </FormButton>
      )}
    </>
  );
}
