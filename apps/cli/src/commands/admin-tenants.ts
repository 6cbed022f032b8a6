import type { SecretKeys } from '@berthage/contracts';
import { type Command, Option } from 'commander';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { preconditionOf, type PreconditionOptions, withExpect } from '../preconditions';
import { plain, sections, table } from '../terminal/text';
import { expiry, orgTable, userTable } from '../views/access';
import { pick } from './members';

export function addTenantCommands(admin: Command): void {
  const orgs = admin.command('org').description('create, move and suspend organizations');
  orgs
    .command('list')
    .description('list organizations')
    .action(act(async (context) => context.printAll(await context.client.all('listOrgs', {}), orgTable)));
  orgs
    .command('create <slug>')
    .description('create an organization, which you then own')
    .action(
      act(async (context, slug: string) =>
        context.print(await context.client.send('createOrg', { body: { slug } }), (org) => orgTable([org])),
      ),
    );
  withExpect(orgs.command('update <slug>'), 'suspended=false')
    .description('move an organization to a plan, suspend it or resume it')
    .option('--plan <name>', 'move it to this plan')
    .addOption(new Option('--suspend', 'stop its workers and credentials, and keep its data').conflicts('resume'))
    .option('--resume', 'end a suspension')
    .action(act(updateOrg));

  const users = admin.command('user').description('list users, and reset passwords');
  users
    .command('list')
    .description('list users')
    .action(act(async (context) => context.printAll(await context.client.all('listUsers', {}), userTable)));
  users
    .command('reset-password <user>')
    .description("print a link that sets a user's password, by email or id")
    .action(
      act(async (context, who: string) =>
        context.print(await context.client.send('createPasswordReset', await findUser(context, who)), (link) =>
          sections(
            `It works once, until ${expiry(link.expiresAt)}. Using it revokes the user's sessions and keys:`,
            link.url,
          ),
        ),
      ),
    );

  const operators = admin.command('operator').description('list, add and remove operators');
  operators
    .command('list')
    .description('list operators')
    .action(act(async (context) => context.printAll(await context.client.all('listOperators', {}), userTable)));
  operators
    .command('add <id>')
    .description('make a user an operator. Ask them for the id that "auth status" shows: no email is verified')
    .action(
      act(async (context, userId: string) =>
        context.print(await context.client.send('addOperator', { body: { userId } }), (user) => userTable([user])),
      ),
    );
  operators
    .command('remove <user>')
    .description('make an operator an ordinary user')
    .action(
      act(async (context, who: string) =>
        context.print(await context.client.send('removeOperator', await findUser(context, who)), () => 'Removed.'),
      ),
    );

  admin
    .command('warnings')
    .description('list what an operator should put right, such as workers that are not confined')
    .action(
      act(async (context) =>
        context.print(
          await context.client.send('listWarnings', {}),
          ({ items }) =>
            items.map(({ detail, fix }) => `${plain(detail)}\nFix: ${plain(fix)}`).join('\n\n') ||
            'There are no warnings.',
        ),
      ),
    );

  const keys = admin.command('secret-key').description('see and rotate the key that secrets are encrypted under');
  keys
    .command('list')
    .description('list the keys, and how many projects need each')
    .action(act(async (context) => context.print(await context.client.send('getSecretKeys', {}), secretKeyTable)));
  keys
    .command('rotate')
    .description(
      'move all secrets under a new key: the first in BERTHAGE_SECRET_KEY, or else one that the server makes',
    )
    .action(act(async (context) => context.print(await context.client.send('rotateSecretKey', {}), secretKeyTable)));
}

async function updateOrg(
  context: Context,
  org: string,
  { plan, suspend, resume, ...options }: PreconditionOptions & { plan?: string; suspend?: true; resume?: true },
): Promise<void> {
  const suspended = suspend ?? (resume && false);
  if (plan === undefined && suspended === undefined) throw new UsageFailure('Pass --plan, --suspend or --resume.');
  context.print(
    await context.client.send('updateOrg', { org, query: preconditionOf(options), body: { plan, suspended } }),
    (one) => orgTable([one]),
  );
}

async function findUser(context: Context, who: string): Promise<{ userId: string }> {
  if (who.startsWith('usr_')) return { userId: who };
  const { items } = await context.client.call('listUsers', { query: { email: who } });
  return { userId: pick(items, who, 'user with the email').id };
}

function secretKeyTable({ keys }: SecretKeys): string {
  return table(
    ['KEY', 'STATUS', 'PROJECTS'],
    keys.map(({ id, status, projects }) => [id, status, String(projects)]),
  );
}
