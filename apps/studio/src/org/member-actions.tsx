import type { Invitation, Member, Role } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { expecting } from '../api/preconditions';
import { useMe } from '../shell/session';
import { FormButton } from '../ui/dialog';
import { LeaveOrg } from './leave-org';
import { LeftBehindNotice, RoleField } from './member-parts';

export function WithdrawInvitation({
  org,
  invitation: { id, email },
}: {
  org: string;
  invitation: Invitation;
}): ReactNode {
  return (
    <FormButton
      label="Withdraw"
      title={`Withdraw the invitation of ${email}?`}
      look="quiet"
      isDangerous
      send={(_, api) => api.call('revokeInvitation', { org, invitationId: id })}
    />
  );
}

export function MemberActions({
  org,
  member: { user, role },
  upTo,
}: {
  org: string;
  member: Member;
  upTo: 'admin' | 'owner';
}): ReactNode {
  const where = { org, userId: user.id, query: expecting({ role }) };
  const isMe = useMe().user.id === user.id;
  return (
    <>
      <FormButton
        label="Change role"
        title={`The role of ${user.name}`}
        look="quiet"
        send={(typed, api) => api.call('setMemberRole', { ...where, body: { role: typed.text('role') as Role } })}
      >
        <RoleField upTo={upTo} current={role ?? 'viewer'} />
        <p>Open invitations to them are withdrawn, and so are those from them that they could no longer make.</p>
      </FormButton>
      {isMe ? (
        <LeaveOrg org={org} look="quiet" />
      ) : (
        <FormButton
          label="Remove"
          title={`Remove ${user.name} from ${org}?`}
          look="quiet"
          isDangerous
          send={(_, api) => api.call('removeMember', where)}
          after={(left) => <LeftBehindNotice {...left} />}
        >
          <p>
            Their sessions and keys stop working here within a second, and invitations to them or from them are
            withdrawn.
          </p>
        </FormButton>
      )}
    </>
  );
}
