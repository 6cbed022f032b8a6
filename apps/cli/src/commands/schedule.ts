import { formatDuration, type Overlap, type ScheduleSummary } from '@berthage/contracts';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { jsonArgument } from '../arguments';
import { act, type Context } from '../context';
import { preconditionOf, type PreconditionOptions, withExpect, withIfAbsent } from '../preconditions';
import { ago, plain, table } from '../terminal/text';

interface Where extends PreconditionOptions {
  env: string;
}

interface Settings extends Where {
  cron: string;
  timezone: string;
  workflow: string;
  input?: string;
  overlap: Overlap;
  paused: boolean;
}

export function addScheduleCommands(program: Command): void {
  const group = program.command('schedule').description('start runs at set times');
  const subcommand = (name: string, description: string): Command =>
    group.command(name).description(description).option('--env <name>', 'the environment', 'preview');
  const named = (name: string, description: string): Command =>
    withExpect(subcommand(name, description), 'paused=false').argument('<name>', "the schedule's name", scheduleName);

  subcommand('list', 'list schedules, with their next and last ticks').action(act(list));
  withIfAbsent(named('set', 'create a schedule, or replace all its settings'))
    .requiredOption('--cron <line>', 'when it ticks, such as "0 9 * * MON-FRI"')
    .option('--timezone <zone>', 'an IANA name, such as Europe/Berlin', 'UTC')
    .requiredOption('--workflow <name>', 'the workflow to run')
    .option('--input <json>', 'JSON, @FILE, or - for standard input')
    .addOption(
      new Option('--overlap <what>', 'what a tick does while an earlier run has not ended')
        .choices(['skip', 'allow'])
        .default('skip'),
    )
    .option('--paused', 'do not tick until it is resumed', false)
    .action(act(set));
  named('pause', 'stop a schedule from ticking').action(act(pausing(true)));
  named('resume', 'let a schedule tick again, from now on').action(act(pausing(false)));
  named('delete', 'delete a schedule; the runs that it started go on')
    .option('-y, --yes', 'do not ask')
    .action(act(remove));
}

function scheduleName(text: string): string {
  if (!/^[\w-]{1,100}$/.test(text))
    throw new InvalidArgumentError('It must be 1 to 100 letters, digits, hyphens or underscores.');
  return text;
}

function nextText({ nextAt }: ScheduleSummary): string {
  if (nextAt === null) return 'paused';
  const seconds = Math.max(1, Math.round((Date.parse(nextAt) - Date.now()) / 1000));
  return `${nextAt.replace('.000', '')} (in ${formatDuration(seconds * 1000)})`;
}

function lastText({ lastTick }: ScheduleSummary): string {
  if (lastTick === null) return '';
  const { at, outcome, runId, reason } = lastTick;
  return reason === null ? `${outcome} ${runId ?? ''} ${ago(at)}` : `${outcome} ${ago(at)}: ${plain(reason)}`;
}

function scheduleTable(schedules: readonly ScheduleSummary[]): string {
  return table(
    ['NAME', 'CRON', 'TIME ZONE', 'WORKFLOW', 'NEXT TICK', 'LAST TICK'],
    schedules.map((one) => [
      one.name,
      plain(one.cron),
      one.timezone,
      plain(one.workflow),
      nextText(one),
      lastText(one),
    ]),
  );
}

async function list(context: Context, { env }: Where): Promise<void> {
  context.printAll(
    await context.client.all('listSchedules', { projectId: await context.projectId(), environment: env }),
    (schedules) =>
      schedules.length > 0 ? scheduleTable(schedules) : `${env} has no schedules. "berthage schedule set" adds one.`,
  );
}

async function set(context: Context, name: string, options: Settings): Promise<void> {
  const { env, input, expect, ifAbsent, ...settings } = options;
  const body = { ...settings, input: await jsonArgument(context.invocation, '--input', input) };
  const target = { projectId: await context.projectId(), environment: env, name, query: preconditionOf(options) };
  context.print(await context.client.send('setSchedule', { ...target, body }), (one) => scheduleTable([one]));
}

function pausing(paused: boolean): (context: Context, name: string, where: Where) => Promise<void> {
  return async (context, name, { env, ...options }) => {
    const request = {
      projectId: await context.projectId(),
      environment: env,
      name,
      query: preconditionOf(options),
      body: { paused },
    };
    context.print(await context.client.send('pauseSchedule', request), (one) => scheduleTable([one]));
  };
}

async function remove(
  context: Context,
  name: string,
  { env, yes, ...options }: Where & { yes?: boolean },
): Promise<void> {
  const target = { projectId: await context.projectId(), environment: env, name, query: preconditionOf(options) };
  await context.confirm(`Delete the schedule ${name} of ${env}?`, yes);
  context.print(await context.client.send('deleteSchedule', target), () => `${name} is deleted.`);
}
