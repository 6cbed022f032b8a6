import { MIN_PASSWORD_LENGTH, type RequestBodyOf } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { hasCode } from '../api/client';
import { useApi } from '../api/hooks';
import type { Intent } from '../api/intent';
import { lastKnown } from '../api/reading';
import { ActionButton } from '../ui/action-button';
import { Field } from '../ui/form';
import { Trouble } from '../ui/loaded';

/** A link's token is in its fragment, which the browser sends to no server. */
export const linkToken = (): string => location.hash.slice(1);

/** Only a path of this server, so that a crafted link cannot send someone on to another. */
export function nextPage(): string {
  const wanted = new URLSearchParams(location.search).get('next') ?? '';
  return /^\/(?![/\\])[\x21-\x7e]*$/.test(wanted) ? wanted : '/';
}

/** A whole new page, so that nothing which the last user loaded is left, nor a link's token in the history. */
export function enter(page = nextPage()): void {
  location.replace(page);
}

export function NewPasswordField({ label = 'Password' }: { label?: string }): ReactNode {
  return (
    <Field
      label={label}
      name="password"
      type="password"
      autoComplete="new-password"
      minLength={MIN_PASSWORD_LENGTH}
      hint={`At least ${MIN_PASSWORD_LENGTH} characters.`}
    />
  );
}

export function OidcButton({ verb, flow }: { verb: string; flow: RequestBodyOf<'startOidc'> }): ReactNode {
  const methods = useApi('getSignInMethods', {}, { everyMs: false });
  const oidc = lastKnown(methods)?.oidc;
  if (!oidc) return <Trouble with={methods} />;
  return (
    <ActionButton
      label={`${verb} ${oidc.label}`}
      send={(api) => api.call('startOidc', { body: flow })}
      onDone={({ url }) => location.assign(url)}
    />
  );
}

export function SignOutButton(): ReactNode {
  const signOut = (api: Intent): Promise<void> =>
    api.call('signOut', {}).catch((error: unknown) => {
      // The session has ended already, perhaps by an earlier try whose answer was lost.
      if (!hasCode(error, 'UNAUTHENTICATED')) throw error;
    });
  return <ActionButton label="Sign out" look="quiet" send={signOut} onDone={() => location.assign('/sign-in')} />;
}
