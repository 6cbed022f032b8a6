import { hostname } from 'node:os';
import { setTimeout as pause } from 'node:timers/promises';
import type { Client } from '@berthage/client';
import { EXIT, Failure, UsageFailure } from './failure';
import type { Environment, Invocation } from './invocation';
import { inputArrivesWithin, readNewPassword, readPrivate } from './private-input';
import { plain } from './terminal/text';

const INPUT_WAIT_MS = 2000;
const GITHUB_TIMEOUT_MS = 30_000;

const keyName = (): string => `CLI on ${hostname()}`.slice(0, 100);

export async function byDevice(invocation: Invocation, client: Client): Promise<string> {
  const { deviceCode, userCode, verificationUrl, intervalMs } = await client.call('startDeviceLogin', {
    body: { keyName: keyName() },
  });
  invocation.console.error(
    `Open ${plain(verificationUrl)}\nand check that it shows the code ${plain(userCode)}. Waiting…`,
  );
  for (;;) {
    await pause(intervalMs);
    const { status, token } = await client.call('collectDeviceLogin', { body: { deviceCode } });
    if (token !== null) return token;
    if (status === 'denied') throw new Failure('The sign-in was denied.', EXIT.signedOut);
  }
}

export async function byPassword(invocation: Invocation, client: Client, email: string): Promise<string> {
  const password = await readPrivate(invocation, `Password of ${email}`);
  return (await client.call('signIn', { body: { email, password, keyName: keyName() } })).token ?? '';
}

export async function byPipedKey(invocation: Invocation): Promise<string> {
  if (await inputArrivesWithin(invocation.io, INPUT_WAIT_MS)) return (await readPrivate(invocation, '')).trim();
  throw new Failure(
    'No key came on standard input, and there is no terminal. Set BERTHAGE_TOKEN, pipe a key into --with-token, or pass --device.',
    EXIT.signedOut,
  );
}

export async function byTrust(
  invocation: Invocation,
  client: Client,
  trustId: string,
  audience = trustId,
): Promise<string> {
  const idToken =
    (await githubIdToken(invocation.io.env, audience)) ??
    ((await inputArrivesWithin(invocation.io, INPUT_WAIT_MS)) && (await readPrivate(invocation, '')));
  if (idToken === false) {
    throw new Failure(
      'There is no OIDC token. On GitHub give the job "permissions: id-token: write"; elsewhere pipe the token in.',
      EXIT.signedOut,
    );
  }
  return (await client.call('exchangeToken', { body: { trustId, idToken } })).token;
}

async function githubIdToken(env: Environment, audience: string): Promise<string | undefined> {
  const { ACTIONS_ID_TOKEN_REQUEST_URL: address, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = env;
  if (!address || !bearer) return undefined;
  try {
    const url = new URL(address);
    url.searchParams.set('audience', audience);
    const response = await fetch(url, {
      headers: { authorization: `Bearer ${bearer}` },
      signal: AbortSignal.timeout(GITHUB_TIMEOUT_MS),
    });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return ((await response.json()) as { value: string }).value;
  } catch (error) {
    throw new Failure(`GitHub gave no OIDC token (${(error as Error).message}).`);
  }
}

export function parseLink(link: string): { url: string; page: string; token: string } {
  const { origin = '', pathname = '', hash = '' } = URL.canParse(link.trim()) ? new URL(link.trim()) : {};
  if (!/^\/(invitation|reset-password|sign-in)$/.test(pathname) || hash.length < 2)
    throw new UsageFailure('That is not a whole invitation, reset or sign-in link. It ends in # and a token.');
  return { url: origin, page: pathname.slice(1), token: hash.slice(1) };
}

/** For a link that needs no account, or makes one. */
export async function byLink(
  invocation: Invocation,
  client: Client,
  page: string,
  token: string,
  name: string | undefined,
): Promise<string> {
  const body = { token, keyName: keyName() };
  if (page === 'sign-in') return (await client.call('signInByLink', { body })).token ?? '';
  if (page === 'reset-password')
    return (
      (await client.call('resetPassword', { body: { ...body, password: await readNewPassword(invocation) } })).token ??
      ''
    );

  const { email } = await client.call('readInvitation', { body: { token } });
  const account = {
    name: name ?? email.slice(0, email.indexOf('@')).slice(0, 100),
    password: await readNewPassword(invocation),
  };
  return (await client.call('signUp', { body: { ...body, ...account } })).token ?? '';
}
