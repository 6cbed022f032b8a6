import type { Answer } from '@berthage/client';
import { GITHUB_ACTIONS, GITLAB, type Role, type TokenScope } from '@berthage/contracts';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { durationMs } from '../arguments';
import { act, type Context } from '../context';
import { Failure, UsageFailure } from '../failure';
import { plain, sections } from '../terminal/text';
import { expiry, keyTable, tokenTable, trustTable } from '../views/access';
import { ROLES } from './members';

const ISSUERS: Record<string, string> = { github: GITHUB_ACTIONS, gitlab: GITLAB };

interface Rights {
  scopes: TokenScope[];
  env?: string;
}

type TrustOptions = Rights & { issuer: string; claim?: [string, string][]; audience?: string; lifetime?: number };

export function addCredentialCommands(program: Command): void {
  const withExpiry = (command: Command): Command =>
    command.option('--expires-in <time>', 'such as 90d (default: never)', timeFromNow);
  const withRights = (command: Command): Command =>
    command
      .requiredOption('--scopes <list>', 'of read, run, deploy, secrets and worker', scopeList)
      .option('--env <name>', 'the only environment in which it works');

  const keys = program.command('key').description('manage your personal keys');
  keys
    .command('list')
    .description('list your keys')
    .action(act(async (context) => context.printAll(await context.client.all('listKeys', {}), keyTable)));
  withExpiry(keys.command('create <name>').description('create a key and print it, once'))
    .addOption(new Option('--role <role>', 'the highest role that it holds').choices(ROLES))
    .option('--org <slug>', 'the only organization in which it works')
    .action(
      act(async (context, name: string, { expiresIn, ...limits }: { expiresIn?: string; role?: Role; org?: string }) =>
        showOnce(context, await context.client.send('createKey', { body: { name, expiresAt: expiresIn, ...limits } })),
      ),
    );
  keys
    .command('revoke <key>')
    .description('revoke a key, by name or id')
    .action(
      act(async (context, key: string) => {
        const keyId = idOf(await context.client.all('listKeys', {}), key, 'key');
        context.print(await context.client.send('revokeKey', { keyId }), () => 'The key is revoked.');
      }),
    );

  const tokens = program.command('token').description("manage a project's service tokens");
  tokens
    .command('list')
    .description('list service tokens')
    .action(
      act(async (context) =>
        context.printAll(await context.client.all('listServiceTokens', await inProject(context)), tokenTable),
      ),
    );
  withExpiry(withRights(tokens.command('create <name>').description('create a token and print it, once'))).action(
    act(async (context, name: string, { scopes, env, expiresIn }: Rights & { expiresIn?: string }) => {
      const body = { name, scopes, environment: env, expiresAt: expiresIn };
      showOnce(context, await context.client.send('createServiceToken', { ...(await inProject(context)), body }));
    }),
  );
  tokens
    .command('revoke <token>')
    .description('revoke a token, by name or id')
    .action(
      act(async (context, token: string) => {
        const project = await inProject(context);
        const tokenId = idOf(await context.client.all('listServiceTokens', project), token, 'service token');
        context.print(
          await context.client.send('revokeServiceToken', { ...project, tokenId }),
          () => 'The token is revoked.',
        );
      }),
    );

  const trusts = program
    .command('trust')
    .description('let CI jobs sign in with their OIDC token, and no stored secret');
  trusts
    .command('list')
    .description('list trusts')
    .action(
      act(async (context) =>
        context.printAll(await context.client.all('listTrusts', await inProject(context)), trustTable),
      ),
    );
  withRights(trusts.command('create <name>').description('trust the jobs whose tokens have these claims'))
    .requiredOption('--issuer <issuer>', 'github, gitlab or a URL')
    .option('--claim <name=value>', 'a condition; the same name again allows another value', addClaim)
    .option('--audience <text>', "default: the trust's id")
    .option('--lifetime <time>', 'of each service token (default: 15m)', durationMs)
    .action(act(createTrust));
  trusts
    .command('delete <trust>')
    .description('end a trust and revoke its tokens, by name or id')
    .action(
      act(async (context, trust: string) => {
        const project = await inProject(context);
        const trustId = idOf(await context.client.all('listTrusts', project), trust, 'trust');
        context.print(await context.client.send('deleteTrust', { ...project, trustId }), () => 'The trust is ended.');
      }),
    );
}

async function inProject(context: Context): Promise<{ projectId: string }> {
  return { projectId: await context.projectId() };
}

function timeFromNow(text: string): string {
  const time = new Date(Date.now() + durationMs(text));
  if (!(time.getFullYear() < 9999)) throw new InvalidArgumentError('That is too far away.');
  return time.toISOString();
}

function scopeList(text: string, earlier: string[] = []): string[] {
  return [
    ...earlier,
    ...text
      .toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean),
  ];
}

function addClaim(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, value] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('It must be NAME=VALUE.');
  return [...earlier, [name, value]];
}

function idOf(items: readonly { id: string; name: string }[], wanted: string, what: string): string {
  if (/^(crd|tru)_/.test(wanted)) return wanted;
  const [only, ...others] = items.filter(({ name }) => name === wanted);
  if (only === undefined) throw new Failure(`There is no ${what} ${wanted}.`);
  if (others.length > 0)
    throw new UsageFailure(
      `Several are named ${wanted}. Say which: ${[only, ...others].map(({ id }) => id).join(', ')}.`,
    );
  return only.id;
}

/** Standard output is the token alone, so that it can be piped into wherever it is kept. */
function showOnce(
  context: Context,
  answer: Answer<{ id: string; name: string; token: string; expiresAt: string | null }>,
): void {
  const { id, name, expiresAt } = answer.body;
  context.console.error(`Created ${plain(name)} (${id}). Expires: ${expiry(expiresAt)}. It is shown only now.`);
  context.print(answer, ({ token }) => token);
}

async function createTrust(context: Context, name: string, options: TrustOptions): Promise<void> {
  const { issuer, claim = [], scopes, env, audience, lifetime } = options;
  const valuesOf = (wanted: string): string[] => claim.flatMap(([one, value]) => (one === wanted ? value : []));
  const body = {
    name,
    issuer: ISSUERS[issuer.toLowerCase()] ?? issuer,
    claims: Object.fromEntries(claim.map(([one]) => [one, valuesOf(one)])),
    scopes,
    environment: env,
    audience,
    tokenLifetimeMs: lifetime,
  };
  context.print(await context.client.send('createTrust', { ...(await inProject(context)), body }), (trust) =>
    sections(trustTable([trust]), `In the job:\n  berthage auth login --url ${context.client.url} --trust ${trust.id}`),
  );
}
