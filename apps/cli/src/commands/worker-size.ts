import type { Answer } from '@berthage/client';
import { setupDifferences, type SizeChangeReport } from '@berthage/contracts';
import type { Command } from 'commander';
import { fromOf, gracesOf, withDrainTimeout, withSince } from '../arguments';
import { headroom } from '../capacity/flags';
import { act, type Context } from '../context';
import { Failure, UsageFailure } from '../failure';
import { preconditionOf, type PreconditionOptions, withExpect } from '../preconditions';
import { plain, sections } from '../terminal/text';
import { adviceView } from '../views/advice';
import { deploymentView } from '../views/deployment';
import { needsView } from '../views/needs';
import { catalogueTable, previewView, settingsView, setupView } from '../views/sizes';
import { waitForRollout } from '../waiting';

interface ChangeOptions {
  env?: string;
  yes?: boolean;
  dryRun?: boolean;
  watch?: boolean;
  drainTimeout?: number;
}

interface AdviseOptions extends Omit<ChangeOptions, 'drainTimeout'> {
  headroom: string;
  since?: number;
  apply?: boolean;
}

export function addWorkerSizeCommands(program: Command): void {
  const group = program.command('worker-size').description('see and set how much CPU and memory workers get');

  group
    .command('list')
    .description('list the sizes')
    .action(act(async (context) => context.printAll(await context.client.all('listSizes', {}), catalogueTable)));

  group
    .command('show')
    .description('show the size of each environment, and where it is set')
    .option('--env <name>', 'only this environment')
    .action(act(show));

  withSince(group.command('advise').description('say which size and how many runs per worker fit, from recent runs'))
    .option('--env <name>', 'the environment; without it, every one that is running')
    .option('--headroom <rule>', 'a percentage above the highest peak, or half', headroom, '25')
    .option('--apply', 'apply the advice as one change, after a preview; needs --env')
    .option('-y, --yes', 'with --apply: do not ask')
    .option('--dry-run', 'with --apply: show the preview, and change nothing')
    .option('--watch', 'with --apply: wait for the rollout')
    .action(act(advise));

  group
    .command('needs')
    .description('show the memory that each workflow has needed, and how many of its runs a worker takes')
    .requiredOption('--env <name>', 'the environment')
    .option('--reset [workflow]', 'forget what was learned of this workflow, or of all')
    .action(act(needs));

  const changing = (usage: string, description: string): Command =>
    withDrainTimeout(group.command(usage).description(description))
      .option('--env <name>', 'the environment; without it, the project default')
      .option('-y, --yes', 'do not ask')
      .option('--dry-run', 'show the preview, and change nothing')
      .option('--watch', 'wait for the rollouts');
  changing('set <size>', 'set a size, and replace the workers that it changes').action(act(change));
  changing('clear', 'remove a size setting').action(
    act((context, options: ChangeOptions) => change(context, null, options)),
  );

  withExpect(group.command('escalate [size]'), 'escalation=null')
    .description('set a ceiling: workers grow, and runs move up, as far as this size')
    .requiredOption('--env <name>', 'the environment')
    .option('--off', 'switch escalation off')
    .action(act(escalate));
}

async function show(context: Context, { env }: { env?: string }): Promise<void> {
  const answer = await context.client.send('getSizeSettings', { projectId: await context.projectId() });
  if (env === undefined) return context.print(answer, settingsView);
  const body = { ...answer.body, environments: answer.body.environments.filter(({ name }) => name === env) };
  if (body.environments.length === 0) throw new Failure(`The environment ${env} was not found.`);
  context.print({ body, text: JSON.stringify(body) }, settingsView);
}

async function advise(context: Context, options: AdviseOptions): Promise<void> {
  if (options.apply) return applyAdvice(context, options);
  if (options.yes ?? options.dryRun ?? options.watch)
    throw new UsageFailure('--yes, --dry-run and --watch go with --apply.');
  const { client } = context;
  const projectId = await context.projectId();
  const query = { headroom: options.headroom, from: fromOf(options) };
  if (options.env !== undefined)
    return context.print(await client.send('getAdvice', { projectId, environment: options.env, query }), adviceView);
  context.printAll(
    await client.all('listAdvice', { query: { ...query, project: projectId } }),
    (all) => all.map(adviceView).join('\n\n\n') || 'No environment is running. --env names one that is not.',
  );
}

async function needs(context: Context, { env, reset }: { env: string; reset?: string | true }): Promise<void> {
  const request = { projectId: await context.projectId(), environment: env };
  if (reset === undefined) return context.print(await context.client.send('listMemoryNeeds', request), needsView);
  const query = reset === true ? {} : { workflow: reset };
  context.print(await context.client.send('resetMemoryNeeds', { ...request, query }), (left) =>
    sections(`What was learned of ${reset === true ? 'every workflow' : plain(reset)} is forgotten.`, needsView(left)),
  );
}

async function applyAdvice(context: Context, options: AdviseOptions): Promise<void> {
  const { client } = context;
  const { env: environment, headroom } = options;
  if (environment === undefined) throw new UsageFailure('Which environment? --apply needs --env.');
  const request = { projectId: await context.projectId(), environment };
  const query = { headroom, from: fromOf(options) };

  const preview = await client.send('applyAdvice', { ...request, query: { ...query, dryRun: true } });
  if (options.dryRun || setupDifferences(preview.body.from, preview.body.to).length === 0)
    return context.print(preview, setupView);
  if (!options.yes) context.say(`${setupView(preview.body)}\n`);
  await context.confirm('Apply this change?', options.yes);
  // Advice can change from one moment to the next. Whoever was not asked gets the latest, and is shown what that was.
  const applied = await client.send('applyAdvice', {
    ...request,
    query,
    ifMatch: options.yes ? undefined : preview.etag,
  });
  if (options.yes && !context.isJson) context.say(`${setupView(applied.body)}\n`);
  await followChange(context, applied, `The advice is applied to ${environment}.`, options);
}

async function change(context: Context, size: string | null, options: ChangeOptions): Promise<void> {
  const { client } = context;
  const { env: environment } = options;
  const projectId = await context.projectId();
  const send = (dryRun: boolean, ifMatch?: string): Promise<Answer<SizeChangeReport>> => {
    const request = { projectId, ifMatch, query: { dryRun, ...gracesOf(options) } };
    if (environment === undefined)
      return size === null
        ? client.send('clearProjectSize', request)
        : client.send('setProjectSize', { ...request, body: { size } });
    return size === null
      ? client.send('clearEnvironmentSize', { ...request, environment })
      : client.send('setEnvironmentSize', { ...request, environment, body: { size } });
  };

  const preview = await send(true);
  if (options.dryRun) return context.print(preview, previewView);
  if (!(context.isJson && options.yes)) context.say(`${previewView(preview.body)}\n`);
  await context.confirm('Apply this change?', options.yes);
  const applied = await send(false, preview.etag);

  const setting = environment === undefined ? 'The project default' : `The size of ${environment}`;
  await followChange(context, applied, `${setting} is ${size === null ? 'cleared' : `now ${size}`}.`, options);
}

async function followChange(
  context: Context,
  applied: Answer<SizeChangeReport>,
  outcome: string,
  options: ChangeOptions,
): Promise<void> {
  const { client } = context;
  const rollouts = applied.body.changes.flatMap(({ deploymentId }) => deploymentId ?? []);
  const follow = rollouts.map((id) => `  berthage deploy status ${id} --watch`).join('\n');
  context.print(applied, () => sections(outcome, follow && `Workers are being replaced:\n${follow}`));

  for (const id of options.watch ? rollouts : []) {
    const { body } = await context.withProgress((progress) => waitForRollout(client, id, progress));
    if (!context.isJson || body.status !== 'active') context.say(`\n${deploymentView(body)}`);
    if (body.status !== 'active') context.markFailed();
  }
}

async function escalate(
  context: Context,
  maxSize: string | undefined,
  { env: environment, off, ...options }: PreconditionOptions & { env: string; off?: boolean },
): Promise<void> {
  if ((maxSize === undefined) !== (off === true)) throw new UsageFailure('Give either a size or --off.');
  const request = { projectId: await context.projectId(), environment, query: preconditionOf(options) };
  const answer = await (maxSize === undefined
    ? context.client.send('clearEscalation', request)
    : context.client.send('setEscalation', { ...request, body: { maxSize } }));
  const ceiling = (await context.client.all('listSizes', {})).find(({ name }) => name === maxSize);
  context.print(answer, ({ escalation, size }) => {
    if (!escalation) return `Escalation is off in ${environment}.`;
    return size && ceiling && ceiling.memoryMib <= size.memoryMib
      ? `The ceiling of ${environment} is ${ceiling.name}. That has no effect while its size is ${size.name}, which has at least as much memory.`
      : `Workers in ${environment} may grow, and runs may move up, as far as ${escalation.maxSize}.`;
  });
}
