import type { AuditFilter } from '@berthage/contracts';
import { Argument, type Command } from 'commander';
import { durationMs, fromOf, wholeNumber } from '../arguments';
import { act, type Context } from '../context';
import { auditTable } from '../views/access';

interface Options {
  org?: string;
  all?: boolean;
  search?: string;
  action?: string;
  actor?: string;
  credential?: string;
  target?: string;
  refused?: boolean;
  runs?: boolean;
  since?: number;
  limit: number;
  cursor?: string;
}

export function addAuditCommand(program: Command): void {
  program
    .command('audit')
    .description("search an organization's audit log, or with --project one project's; newest first")
    .addArgument(new Argument('[action]', 'may be left out').choices(['list']))
    .option('--org <slug>', "default: the project's, or your only one")
    .option('--all', 'for operators: the whole installation, with sign-ins and keys')
    .option('--search <words>', 'parts of a person, an action, a target or a project, in any case')
    .option('--action <name>', 'such as set_environment_size')
    .option('--actor <name>', "a person's email, or a token's name")
    .option('--credential <id>', 'only what was done with this key or token')
    .option('--target <name>', 'an id, or the name of an environment or a secret')
    .option('--refused', 'only refusals')
    .option('--runs', 'include the submission of runs')
    .option('--since <time>', 'such as 2h or 7d', durationMs)
    .option('--limit <n>', 'how many', wholeNumber, 50)
    .option('--cursor <cursor>', 'go on from an earlier page')
    .action(act((context, _: string | undefined, options: Options) => search(context, options)));
}

async function search(context: Context, options: Options): Promise<void> {
  const { action, actor, credential, target, refused, runs, limit, cursor } = options;
  const query: AuditFilter = {
    search: options.search,
    action,
    exceptAction: runs || action !== undefined ? undefined : 'submit_run',
    actor,
    credentialId: credential,
    target,
    outcome: refused ? 'refused' : undefined,
    from: fromOf(options),
    limit,
    cursor,
  };
  const { client } = context;
  const answer = await (options.all
    ? client.send('listAllAuditEntries', { query })
    : context.options.project === undefined
      ? client.send('listAuditEntries', { org: await context.org(options.org), query })
      : client.send('listProjectAuditEntries', { projectId: await context.projectId(), query }));
  context.print(answer, ({ items }) => auditTable(items));
  if (answer.body.nextCursor !== null && !context.isJson)
    context.console.error(`There is more: --cursor ${answer.body.nextCursor}`);
}
