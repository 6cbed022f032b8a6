import { MIN_PASSWORD_LENGTH, type RequestBodyOf } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useAction, useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { Field } from '../ui/form';
import { Trouble } from '../ui/loaded';
import { ErrorNotice } from '../ui/notice';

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
  const start = useAction(async () => location.assign((await client.call('startOidc', { body: flow })).url));
  if (!oidc) return <Trouble with={methods} />;
  return (
    <>
      <button type="button" onClick={() => start.mutate()}>
        {verb} {oidc.label}
      </button>
      <ErrorNotice error={start.error} />
    </>
  );
}
