import { type ReactNode, useEffect, useEffectEvent } from 'react';
import { useLocationProperty } from 'wouter/use-browser-location';
import { useChange } from '../api/use-change';
import { useFilter } from '../ui/filters';
import { Field, Form } from '../ui/form';
import { Loading } from '../ui/loaded';
import { ErrorNotice, Notice } from '../ui/notice';
import { EntryCard } from './entry-card';
import { enter, linkToken, NewPasswordField, nextPage, OidcButton } from './parts';

const OIDC_REFUSALS = new Map([
  [
    'FORBIDDEN',
    'That identity has no account here, or is not the one invited. Open your invitation, or sign in with a password and link it under your account.',
  ],
  ['ALREADY_EXISTS', 'That email or identity already has an account. Sign in to it first.'],
  ['NOT_FOUND', 'The invitation has been used or withdrawn, or has expired.'],
]);

export function SignInPage(): ReactNode {
  const token = useLocationProperty(linkToken);
  const [refusal] = useFilter('error');
  const { state, submit } = useChange({ onDone: () => enter() });
  const followLink = useEffectEvent(() => submit((api) => api.call('signInByLink', { body: { token } })));
  useEffect(() => {
    if (token !== '') followLink();
  }, [token]);
  const linkError = 'error' in state ? state.error : null;
  if (token !== '' && !linkError) {
    return (
      <EntryCard title="Signing in">
        <Loading />
      </EntryCard>
    );
  }
  return (
    <EntryCard title="Sign in">
      <ErrorNotice error={linkError} />
      {refusal && (
        <Notice tone="bad">{OIDC_REFUSALS.get(refusal) ?? 'The provider did not sign you in. Try again.'}</Notice>
      )}
      <Form
        submit="Sign in"
        send={(typed, api) =>
          api.call('signIn', { body: { email: typed.text('email'), password: typed.text('password') } })
        }
        onDone={() => enter()}
      >
        <Field label="Email" name="email" type="email" autoComplete="username" autoFocus />
        <Field label="Password" name="password" type="password" autoComplete="current-password" />
      </Form>
      <OidcButton verb="Continue with" flow={{ returnTo: nextPage() }} />
      <p className="muted">
        No password? <code>berthage studio</code> prints a link that signs you in, and an operator can reset a password.
      </p>
    </EntryCard>
  );
}

export function ResetPasswordPage(): ReactNode {
  return (
    <EntryCard title="Choose a new password">
      <p className="muted">This also ends your sessions and revokes your keys.</p>
      <Form
        submit="Set password"
        send={(typed, api) =>
          api.call('resetPassword', { body: { token: linkToken(), password: typed.text('password') } })
        }
        onDone={() => enter()}
      >
        <NewPasswordField />
      </Form>
    </EntryCard>
  );
}
