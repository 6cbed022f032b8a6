import { Client } from '@berthage/client';
import type { Me } from '@berthage/contracts';
import type { Command } from 'commander';
import { readText } from '../arguments';
import { act, type Context } from '../context';
import { EXIT, Failure } from '../failure';
import { checkToken, checkUrl, DEFAULT_URL, findLogin, forgetLogin, saveLogin } from '../login';
import { fields, plain } from '../terminal/text';

export function addAuthCommands(program: Command): void {
  const group = program.command('auth').description('sign in and out');
  group
    .command('login')
    .description('store a personal key, read from standard input')
    .option('--url <url>', 'the server')
    .action(act(login));
  group
    .command('status')
    .description('show who you are signed in as')
    .action(
      act(async (context) => context.print(await context.client.send('me', {}), (me) => identityView(me, findLogin()))),
    );
  group
    .command('logout')
    .description('forget the stored key')
    .action(
      act((context) => {
        forgetLogin();
        context.say('The stored key is forgotten.');
      }),
    );
}

function identityView({ user, roles }: Me, { url, source }: { url: string; source?: string }): string {
  return fields({
    Server: url,
    User: plain(user.email ?? user.name) + (user.operator ? ' (operator)' : ''),
    Roles: roles.map(({ org, role }) => `${role} of ${org}`).join(', '),
    'Key from': source,
  });
}

async function login(context: Context, options: { url?: string }): Promise<void> {
  const url = checkUrl(options.url ?? process.env.BERTHAGE_URL ?? DEFAULT_URL, '--url');
  const typed = process.stdin.isTTY
    ? await (
        await import('@clack/prompts')
      ).password({ message: `Your personal key for ${url}`, output: process.stderr })
    : await readText('-');
  if (typeof typed !== 'string') throw new Failure('Nothing was changed.', EXIT.usage);
  const token = checkToken(typed.trim(), 'Standard input');
  const answer = await new Client(url, token).send('me', {});
  saveLogin(url, token);
  context.print(answer, (me) => identityView(me, { url }));
}
