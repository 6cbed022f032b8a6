import type { PersonalKey, Role } from '@berthage/contracts';
import type { ReactNode } from 'react';
import type { Intent } from '../api/intent';
import { editOf } from '../api/preconditions';
import { NewPasswordField } from '../entry/parts';
import { useMe } from '../shell/session';
import { ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { Field, Select, type Typed } from '../ui/form';
import { ExpiryField, expiryOf } from './credential-parts';

export function ChangeName(): ReactNode {
  const { name } = useMe().user;
  return (
    <FormButton
      label="Change name"
      title="Change your name"
      send={async (typed, api) => {
        const edit = editOf({ name }, { name: typed.text('name') });
        if (edit) await api.call('updateMe', edit);
      }}
    >
      <Field label="Name" name="name" defaultValue={name} maxLength={100} />
    </FormButton>
  );
}

export function SetPassword(): ReactNode {
  const { email, hasPassword } = useMe().user;
  const setPassword = async (typed: Typed, api: Intent): Promise<void> => {
    if (email === null) await api.call('updateMe', { body: { email: typed.text('email') } });
    await api.call('setPassword', {
      body: {
        password: typed.text('password'),
        currentPassword: hasPassword ? typed.text('currentPassword') : undefined,
      },
    });
  };

  return (
    <FormButton
      label="Set password"
      title="Set your password"
      send={setPassword}
      after={() => <p>Your password is set, and your other sessions have ended.</p>}
    >
      {email === null && (
        <Field
          label="Email"
          name="email"
          type="email"
          autoComplete="username"
          hint="To sign in with. It cannot be changed later."
        />
      )}
      {hasPassword && (
        <Field label="Present password" name="currentPassword" type="password" autoComplete="current-password" />
      )}
      <NewPasswordField label="New password" />
      <p>This ends your other sessions.</p>
    </FormButton>
  );
}

export function RevokeKey({ of: key }: { of: PersonalKey }): ReactNode {
  return (
    <FormButton
      label="Revoke"
      title={`Revoke ${key.name}?`}
      look="quiet"
      isDangerous
      send={(_, api) => api.call('revokeKey', { keyId: key.id })}
    >
      <p>Whatever uses it stops working within a second.</p>
    </FormButton>
  );
}

export function NewKey(): ReactNode {
  const orgs = [...new Set(useMe().roles.map(({ org }) => org))];
  return (
    <FormButton
      label="Create key"
      title="Create a personal key"
      look="primary"
      send={(typed, api) => {
        const limits = {
          role: typed.optional('role') as Role | undefined,
          org: typed.optional('org'),
          expiresAt: expiryOf(typed),
        };
        return api.call('createKey', { body: { name: typed.text('name'), ...limits } });
      }}
      after={({ token }) => <ShownOnce what="key" text={token} />}
    >
      <Field label="Name" name="name" maxLength={100} />
      <Select label="Highest role" name="role" choices={[['', 'All my rights'], 'admin', 'developer', 'viewer']} />
      <Select label="In" name="org" choices={[['', 'All my organizations'], ...orgs]} />
      <ExpiryField />
    </FormButton>
  );
}
