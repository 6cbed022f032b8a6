import type { ResponseOf } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import type { Intent } from '../api/intent';
import { lastKnown } from '../api/reading';
import { Field, Form, type Typed } from '../ui/form';
import { Loaded, Loading } from '../ui/loaded';
import { EntryCard } from './entry-card';
import { enter, linkToken, NewPasswordField, OidcButton } from './parts';

export function InvitationPage(): ReactNode {
  const token = linkToken();
  return (
    <EntryCard title="You are invited">
      <Loaded query={useApi('readInvitation', { body: { token } }, { isSnapshot: true })}>
        {(invitation) => <Acceptance invitation={invitation} token={token} />}
      </Loaded>
    </EntryCard>
  );
}

function Acceptance({ invitation, token }: { invitation: ResponseOf<'readInvitation'>; token: string }): ReactNode {
  const { org, role, email, projectId, hasAccount } = invitation;
  const me = useApi('me', {}, { everyMs: false });
  if (me.state === 'loading') return <Loading />;
  const isSignedIn = lastKnown(me)?.user?.email === email;

  const accept = async (typed: Typed, api: Intent): Promise<unknown> => {
    const password = typed.text('password');
    if (!hasAccount) return api.call('signUp', { body: { token, name: typed.text('name'), password } });
    if (!isSignedIn) await api.call('signIn', { body: { email, password } });
    return api.call('acceptInvitation', { body: { token } });
  };
  return (
    <>
      <p>
        Join {projectId && 'a project of '}
        <strong>{org}</strong> as {role}.
      </p>
      <Form submit="Accept invitation" send={accept} onDone={() => enter(`/orgs/${org}`)}>
        <Field label="Email" value={email} autoComplete="username" readOnly />
        {!hasAccount && <Field label="Name" name="name" autoComplete="name" maxLength={100} autoFocus />}
        {!hasAccount && <NewPasswordField />}
        {hasAccount && !isSignedIn && (
          <Field label="Password" name="password" type="password" autoComplete="current-password" />
        )}
      </Form>
      {!isSignedIn && <OidcButton verb="Accept with" flow={{ invitation: token, returnTo: `/orgs/${org}` }} />}
    </>
  );
}
