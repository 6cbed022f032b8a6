import {
  type Environment,
  type EnvironmentSettings,
  formatSize,
  type Hosting,
  sizeInEffect,
  type Worker,
  type WorkerStatus,
} from '@berthage/contracts';
import { type Command, Option } from 'commander';
import { durationMs, type ScaleOptions, withScaleOptions } from '../arguments';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { preconditionOf, type PreconditionOptions, withExpect } from '../preconditions';
import { ago, plain, sections, status, table } from '../terminal/text';
import { deploymentView } from '../views/deployment';
import { quotaView } from '../views/sizes';
import { waitForRollout } from '../waiting';
import { addEndpointCommands } from './endpoint';
import { sizeWithGrowth } from '../views/growth';

interface Options extends ScaleOptions, PreconditionOptions {
  env?: string;
  drainGrace?: number;
  unsafeDrainGrace?: number;
  spareWorker?: boolean;
  hosting?: Hosting;
  wait?: boolean;
  force?: boolean;
  yes?: boolean;
}

type Target = Record<'projectId' | 'environment', string>;

export function addEnvironmentCommands(program: Command): void {
  const group = program.command('env').description('list, scale, stop and start environments');
  const named = (
    verb: string,
    description: string,
    handler: (context: Context, target: Target, options: Options) => Promise<void>,
  ): Command =>
    group
      .command(`${verb} [name]`)
      .description(description)
      .option('--env <name>', 'the same as giving the name')
      .action(
        act(async (context, name: string | undefined, options: Options) => {
          const environment = name ?? options.env;
          if (environment === undefined) throw new UsageFailure(`Which environment? Run "berthage env ${verb} NAME".`);
          if (environment !== (options.env ?? environment))
            throw new UsageFailure('The name and --env differ. Give one of them.');
          await handler(context, { projectId: await context.projectId(), environment }, options);
        }),
      );
  const withSettings = (command: Command): Command =>
    withScaleOptions(command)
      .option('--drain-grace <time>', 'how long a draining worker gets for open steps', durationMs)
      .option('--unsafe-drain-grace <time>', 'how long it gets for calls that are not safe to repeat', durationMs)
      .option('--spare-worker', 'keep a started, unused worker, so that runs resume sooner after a death')
      .option('--no-spare-worker', 'keep none');

  group
    .command('list')
    .description('list environments')
    .action(
      act(async (context) =>
        context.printAll(
          await context.client.all('listEnvironments', { projectId: await context.projectId() }),
          environmentTable,
        ),
      ),
    );
  withSettings(named('create', 'create an environment', create)).addOption(
    new Option('--hosting <kind>', 'who runs its workers').choices(['managed', 'customer', 'serverless']),
  );
  withExpect(
    withSettings(named('update', 'scale an environment, or change its other settings', update)),
    'concurrency=10',
  );
  withExpect(named('stop', 'drain its workers; unfinished runs wait', stop), 'deploymentId=ID');
  withExpect(named('start', 'start it again', start), 'status=stopped').option(
    '--no-wait',
    'do not wait for the rollout',
  );
  withExpect(named('delete', 'delete it', remove), 'status=stopped')
    .option('--force', 'cancel its unfinished runs')
    .option('-y, --yes', 'do not ask');
  named('workers', 'list its workers', workers).addOption(
    new Option('--status <status>', 'instead of the live ones').choices([
      'starting',
      'ready',
      'draining',
      'parked',
      'exited',
    ]),
  );
  addEndpointCommands(group);

  program
    .command('quota')
    .description("show the project's quota and what uses it")
    .action(
      act(async (context) =>
        context.print(await context.client.send('getQuota', { projectId: await context.projectId() }), quotaView),
      ),
    );
}

function settingsOf({
  minReplicas,
  maxReplicas,
  concurrency,
  drainGrace,
  unsafeDrainGrace,
  spareWorker,
}: Options): Partial<EnvironmentSettings> {
  return {
    minReplicas,
    maxReplicas,
    concurrency,
    drainGraceMs: drainGrace,
    unsafeDrainGraceMs: unsafeDrainGrace,
    spareWorker,
  };
}

function environmentTable(environments: readonly Environment[]): string {
  return table(
    ['NAME', 'STATUS', 'SIZE', 'WORKERS', 'RUNS PER WORKER', 'ESCALATES TO'],
    environments.map((one) => [
      one.name,
      one.status,
      sizeOf(one),
      one.hosting === 'managed' ? workerCount(one) : '',
      String(one.concurrency),
      one.escalation?.maxSize ?? '',
    ]),
  );
}

function sizeOf(environment: Environment): string {
  const { size, changingTo, setTo } = sizeInEffect(environment) ?? {};
  if (size === undefined) return environment.hosting;
  return [
    formatSize(size),
    changingTo && `changing to ${formatSize(changingTo)}`,
    setTo && `${formatSize(setTo)} from the next rollout`,
  ]
    .filter(Boolean)
    .join(', ');
}

function workerCount({ minReplicas, maxReplicas, spareWorker }: Environment): string {
  const range = minReplicas === maxReplicas ? String(maxReplicas) : `${minReplicas} to ${maxReplicas}`;
  return spareWorker ? `${range}, and a spare` : range;
}

async function create(context: Context, { projectId, environment }: Target, options: Options): Promise<void> {
  const body = { name: environment, hosting: options.hosting, ...settingsOf(options) };
  context.print(await context.client.send('createEnvironment', { projectId, body }), (created) =>
    environmentTable([created]),
  );
}

async function update(context: Context, target: Target, options: Options): Promise<void> {
  const body = settingsOf(options);
  if (Object.values(body).every((value: unknown) => value === undefined))
    throw new UsageFailure('Nothing to change. "berthage env update --help" lists the settings.');
  context.print(
    await context.client.send('updateEnvironment', { ...target, query: preconditionOf(options), body }),
    (updated) => sections(environmentTable([updated]), updated.cannotStart ?? false),
  );
}

async function stop(context: Context, target: Target, options: Options): Promise<void> {
  context.print(
    await context.client.send('stopEnvironment', { ...target, query: preconditionOf(options) }),
    ({ name }) =>
      `${name} is stopped, and its workers are draining. Unfinished runs wait for "berthage env start ${name}".`,
  );
}

async function start(context: Context, target: Target, { wait, ...options }: Options): Promise<void> {
  const answer = await context.client.send('startEnvironment', { ...target, query: preconditionOf(options) });
  const deploymentId = answer.body.deploymentId ?? '';
  if (!wait)
    return context.print(
      answer,
      ({ name }) => `${name} is starting:\n  berthage deploy status ${deploymentId} --watch`,
    );
  const { body } = await context.withProgress((progress) => waitForRollout(context.client, deploymentId, progress));
  context.print(await context.client.send('getEnvironment', target), () => deploymentView(body));
  if (body.status !== 'active') context.markFailed();
}

async function remove(context: Context, target: Target, { force, yes, ...options }: Options): Promise<void> {
  await context.client.call('getEnvironment', target);
  await context.confirm(`Delete ${target.environment}, with its deployments and runs?`, yes);
  context.print(
    await context.client.send('deleteEnvironment', { ...target, query: { force, ...preconditionOf(options) } }),
    () => `${target.environment} is deleted.`,
  );
}

async function workers(context: Context, target: Target, options: Options & { status?: WorkerStatus }): Promise<void> {
  const row = (one: Worker): string[] => [
    one.id,
    one.name === null ? one.role : plain(one.name),
    status(one.exit?.verdict ?? one.status),
    sizeWithGrowth(one),
    one.workingSetMib === null ? '' : `${one.workingSetMib} MiB`,
    one.enforcement ?? '',
    String(one.pid ?? ''),
    ago(one.createdAt),
    ...(one.exit ? [plain(one.exit.evidence)] : []),
  ];
  const answer = await context.client.send('listWorkers', { ...target, query: { status: options.status, limit: 200 } });
  const known = answer.body.items.some(({ name }) => name !== null) ? 'NAME' : 'ROLE';
  const headings = ['ID', known, 'STATUS', 'SIZE', 'USING', 'LIMITED BY', 'PID', 'STARTED'];
  if (answer.body.items.some(({ exit }) => exit !== null)) headings.push('WHY IT ENDED');
  context.print(answer, ({ items }) => (items.length === 0 ? 'No workers.' : table(headings, items.map(row))));
  if (answer.body.nextCursor !== null && !context.isJson)
    context.console.error('There are more: these are the newest 200.');
}
