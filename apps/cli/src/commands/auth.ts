import { type Answer, Client } from '@berthage/client';
import type { Me } from '@berthage/contracts';
import { type Command, Option } from 'commander';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { type LocalOptions, onThisHost, withDataDir } from '../local';
import { checkToken, checkUrl, DEFAULT_URL, findLogin, forgetLogin, saveLogin, storedLogin } from '../login';
import { hasTerminal, readNewPassword, readPrivate } from '../private-input';
import { loadProjectNames } from '../project-names';
import * as signIn from '../sign-in';
import { fields, plain } from '../terminal/text';
import { identityView } from '../views/access';

interface LoginOptions {
  url?: string;
  device?: boolean;
  withToken?: boolean;
  email?: string;
  trust?: string;
  audience?: string;
}

export function addAuthCommands(program: Command, version: string): void {
  const group = program.command('auth').description('sign in and out');
  group
    .command('login')
    .description('sign in: through the browser in a terminal, and otherwise with a key on standard input')
    .option('--url <url>', 'the server')
    .addOption(new Option('--device', 'through the browser').conflicts(['withToken', 'email', 'trust']))
    .addOption(new Option('--with-token', 'read a key from standard input').conflicts(['email', 'trust']))
    .addOption(new Option('--email <email>', 'with a password').conflicts('trust'))
    .option('--trust <id>', "in CI, with the job's OIDC token")
    .option('--audience <text>', 'of that token, if the trust has one of its own')
    .action(act(login));
  group
    .command('accept <link>')
    .description('follow an invitation, a password reset or a sign-in link')
    .option('--name <name>', 'for a new account')
    .action(act(accept));
  group
    .command('status')
    .description('show who you are signed in as')
    .action(
      act(async (context) =>
        showIdentity(context, context.client, await context.client.send('me', {}), findLogin(context.env)),
      ),
    );
  group
    .command('approve <code>')
    .description('approve the sign-in of another device')
    .option('--deny', 'deny it instead')
    .option('-y, --yes', 'do not ask')
    .action(act(approve));
  group
    .command('password')
    .description('set your password. From a pipe: the new one, after a line with the present one if you have one')
    .option('--email <email>', 'set your email too, if you have none')
    .action(act(setPassword));
  withDataDir(group.command('recover'))
    .description("on the server's host, with no credential: print a link that signs in an operator")
    .option('--user <user>', 'an email or id (default: the first operator)')
    .action(
      act(async (context, options: LocalOptions & { user?: string }) => {
        const link = await onThisHost(options, version, (server, host) => server.recoverAccess(host, options.user));
        context.print(
          { body: link, text: JSON.stringify(link) },
          ({ user, url }) =>
            `This signs in ${plain(user.email ?? user.name)}, once and within 15 minutes. Open it, or give it to "berthage auth accept":\n${url}`,
        );
      }),
    );
  group.command('logout').description('forget the stored key, and revoke it if signing in made it').action(act(logout));

  program
    .command('studio')
    .description('print a link that signs you in to Studio, once and within 15 minutes')
    .action(act(async (context) => context.print(await context.client.send('createSignInLink', {}), ({ url }) => url)));
}

async function login(context: Context, options: LoginOptions): Promise<void> {
  const url = checkUrl(options.url ?? (context.env.BERTHAGE_URL?.trim() || DEFAULT_URL), '--url');
  const server = new Client(url);
  const { invocation } = context;
  if (options.trust !== undefined)
    return keep(context, url, await signIn.byTrust(invocation, server, options.trust, options.audience));
  if (options.email !== undefined)
    return keep(context, url, await signIn.byPassword(invocation, server, options.email));
  if (options.device ?? (hasTerminal(invocation.io) && !options.withToken))
    return keep(context, url, await signIn.byDevice(invocation, server));
  const typed = options.withToken
    ? (await readPrivate(invocation, `Your key for ${url}`)).trim()
    : await signIn.byPipedKey(invocation);
  await keep(context, url, checkToken(typed, 'Standard input'), { isOwnKey: false });
}

async function keep(context: Context, url: string, token: string, { isOwnKey = true } = {}): Promise<void> {
  const client = new Client(url, token);
  const answer = await client.send('me', {});
  saveLogin(context.env, { url, token, isOwnKey });
  await showIdentity(context, client, answer, { url });
}

async function showIdentity(
  context: Context,
  client: Client,
  answer: Answer<Me>,
  login: { url: string; source?: string },
): Promise<void> {
  const { credential, roles } = answer.body;
  const projectName = await loadProjectNames(
    client,
    [credential, ...roles].map(({ projectId }) => projectId),
  );
  context.print(answer, (me) => identityView(me, login, projectName));
}

async function accept(context: Context, link: string, { name }: { name?: string }): Promise<void> {
  const { url, page, token } = signIn.parseLink(link);
  const server = new Client(url);
  const invitation = page === 'invitation' ? await server.call('readInvitation', { body: { token } }) : undefined;
  if (!invitation?.hasAccount)
    return keep(context, url, await signIn.byLink(context.invocation, server, page, token, name));

  if (context.client.url !== url)
    throw new UsageFailure(`${invitation.email} has an account. Sign in first: berthage auth login --url ${url}`);
  context.print(
    await context.client.send('acceptInvitation', { body: { token } }),
    ({ org, role, projectId }) => `You have joined ${projectId === null ? org : `a project of ${org}`} as ${role}.`,
  );
}

async function approve(context: Context, userCode: string, options: { deny?: boolean; yes?: boolean }): Promise<void> {
  const { client } = context;
  if (options.deny) return context.print(await client.send('denyDeviceLogin', { userCode }), () => 'Denied.');
  const { keyName, address } = await client.call('getDeviceLogin', { userCode });
  context.say(fields({ Device: plain(keyName), Address: plain(address) }));
  await context.confirm(
    'Give it a key with all your rights? Only do so if you began this sign-in yourself.',
    options.yes,
  );
  context.print(await client.send('approveDeviceLogin', { userCode }), () => 'Approved.');
}

async function setPassword(context: Context, { email }: { email?: string }): Promise<void> {
  const { client, invocation } = context;
  const hasPassword = (await client.call('me', {})).user?.hasPassword === true;
  const typed = invocation.io.stdin.isTTY
    ? [...(hasPassword ? [await readPrivate(invocation, 'Present password')] : []), await readNewPassword(invocation)]
    : (await readPrivate(invocation, '')).split(/\r?\n/);
  if (email !== undefined) await client.call('updateMe', { body: { email } });
  const body = { password: typed.at(-1) ?? '', currentPassword: typed.at(-2) };
  context.print(
    await client.send('setPassword', { body }),
    () => 'Your password is set, and your other sessions have ended.',
  );
}

async function logout(context: Context): Promise<void> {
  let stored: ReturnType<typeof storedLogin>;
  try {
    stored = storedLogin(context.env);
    if (stored?.isOwnKey) await new Client(stored.url, stored.token).call('signOut', {});
    context.say(stored?.isOwnKey ? 'The stored key is revoked and forgotten.' : 'The stored key is forgotten.');
  } catch (error) {
    context.say(`The stored key is forgotten, but was not revoked: ${plain((error as Error).message)}`);
  }
  forgetLogin(context.env);
}
