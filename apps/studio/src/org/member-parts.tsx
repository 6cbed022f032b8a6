import { describeLeftBehind, isAtLeast, type LeftBehind, type Role, type User } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Command, ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { Field, Select } from '../ui/form';
import { Notice } from '../ui/notice';

const ROLES = [
  ['viewer', 'Viewer: reads'],
  ['developer', 'Developer: deploys, resizes and runs'],
  ['admin', 'Admin: manages projects, members and tokens'],
  ['owner', 'Owner: can also delete the organization'],
] as const;

interface RoleFieldProps {
  upTo: 'admin' | 'owner';
  /** For a role in a project: the one that they hold in its organization. */
  above?: Role | null;
  current?: Role;
}

export function RoleField({ upTo, above, current = 'developer' }: RoleFieldProps): ReactNode {
  return (
    <Select
      label="Role"
      name="role"
      choices={ROLES.filter(([role]) => isAtLeast(upTo, role) && !(above && isAtLeast(above, role)))}
      defaultValue={current}
      hint={
        above
          ? `They are a ${above} of the organization, which holds here too. A project can only raise a role.`
          : undefined
      }
    />
  );
}

export function UserText({ of: { name, email } }: { of: User }): ReactNode {
  return (
    <>
      <span className="clipped short">{name}</span>
      <small className="clipped short">{email}</small>
    </>
  );
}

export function InviteButton({
  org,
  projectId,
  upTo,
}: {
  org: string;
  projectId?: string;
  upTo: 'admin' | 'owner';
}): ReactNode {
  return (
    <FormButton
      label="Invite"
      title={projectId ? 'Invite someone to this project alone' : `Invite someone to ${org}`}
      look="primary"
      submit="Create link"
      send={(typed, api) =>
        api.call('createInvitation', {
          org,
          body: { email: typed.text('email'), role: typed.text('role') as Role, projectId },
        })
      }
      after={({ url }) => <ShownOnce what="link" text={url} />}
    >
      <Field
        label="Email"
        name="email"
        type="email"
        hint="No mail is sent: you get a link to hand over, good for 7 days."
      />
      <RoleField upTo={upTo} />
    </FormButton>
  );
}

export function LeftBehindNotice(left: LeftBehind): ReactNode {
  const items = describeLeftBehind(left);
  if (items.length === 0) return <p>They leave behind no service token, trust, webhook, endpoint or secret.</p>;
  return (
    <Notice tone="warn">
      <p>These go on working without them. End or replace them in each project’s settings, or with:</p>
      {items.map(({ what, command }) => (
        <Command key={command} text={command} note={what} />
      ))}
    </Notice>
  );
}
