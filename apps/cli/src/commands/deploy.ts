import type { Answer } from '@berthage/client';
import { type ChangeReport, countOf, type Deployment, MANIFEST_FILE } from '@berthage/contracts';
import { type Command, Option } from 'commander';
import { gracesOf, type ScaleOptions, wholeNumber, withDrainTimeout, withScaleOptions } from '../arguments';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { preconditionOf, type PreconditionOptions, withExpect } from '../preconditions';
import { plain, sections } from '../terminal/text';
import { deploymentTable, deploymentView } from '../views/deployment';
import { waitForRollout } from '../waiting';

interface RolloutOptions extends PreconditionOptions {
  env: string;
  wait: boolean;
  drainTimeout?: number;
}

export function addDeployCommands(program: Command): void {
  const rollingOut = (command: Command): Command =>
    withExpect(withDrainTimeout(command), 'deploymentId=ID').option('--no-wait', 'do not wait for the rollout');

  const deployCommand = withScaleOptions(
    rollingOut(program.command('deploy').argument('[dir]', `the folder with ${MANIFEST_FILE}`)),
  )
    .description('upload a folder and roll it out')
    .option('--env <name>', 'the environment', 'preview')
    .option('--image <name>', 'roll out this image instead, on Docker or Kubernetes')
    .addOption(new Option('--size <name>').hideHelp())
    .action(act(deploy));
  const group = program.command('deployment').description('list, promote and roll back deployments');

  for (const parent of [deployCommand, group]) {
    parent
      .command('status <id>')
      .description('show a deployment')
      .option('--watch', 'wait for its rollout; exit 0 only if it ends active')
      .action(act(showStatus));
  }
  group
    .command('list')
    .description('list deployments, newest first')
    .option('--env <name>', 'only this environment')
    .option('--limit <n>', 'how many', wholeNumber, 20)
    .action(act(list));
  rollingOut(group.command('promote <id>'))
    .description("deploy a deployment's artifact to another environment")
    .requiredOption('--env <name>', 'the environment to promote to')
    .action(act((context, id: string, options: RolloutOptions) => release(context, 'promote', id, options)));
  rollingOut(group.command('rollback [id]'))
    .description("go back to the code before this, or to a deployment's")
    .requiredOption('--env <name>', 'the environment')
    .action(
      act((context, id: string | undefined, options: RolloutOptions) => release(context, 'rollBack', id, options)),
    );
  group
    .command('retire <id>')
    .description("fail the runs that are still on a deployment's code")
    .option('-y, --yes', 'do not ask')
    .action(act(retire));
}

async function deploy(
  context: Context,
  dir: string | undefined,
  options: RolloutOptions & ScaleOptions & { size?: string; image?: string },
): Promise<void> {
  const { env: environment, image, minReplicas, maxReplicas, concurrency } = options;
  if (options.size !== undefined) {
    throw new UsageFailure(
      `A size is set on the environment, never on a deploy: berthage worker-size set ${options.size} --env ${environment}`,
    );
  }
  const { findManifestFolder, readManifest } = await import('../manifest');
  const { gitSourceOf, uploadFolder } = await import('../bundle/upload');
  const { invocation } = context;
  const folder = invocation.path(dir ?? findManifestFolder(invocation.path('.')) ?? '.');
  if (image === undefined) readManifest(folder);
  const { client } = context;
  const projectId = await context.projectId(folder);
  // A misspelt environment is found before the upload, not after it.
  await warnIfStopped(context, projectId, environment);

  if (image !== undefined && !/[:@](?!latest$)[^/]+$/.test(image))
    context.console.error(
      `${image} is a tag that moves, so a rollback or a resumed run may get other code. Prefer NAME@sha256:DIGEST.`,
    );
  const artifact = await (image === undefined
    ? context.withProgress((progress) => uploadFolder(client, projectId, folder, progress))
    : client.call('uploadArtifact', { projectId, body: { image } }));
  const body = {
    artifactId: artifact.id,
    source: gitSourceOf(folder, context.env),
    minReplicas,
    maxReplicas,
    concurrency,
    ...gracesOf(options),
  };
  const answer = await client.send('deploy', { projectId, environment, query: preconditionOf(options), body });
  const { error } = await report(context, answer, options.wait);
  if (image === undefined && (error?.code === 'INSTALL_FAILED' || error?.code === 'STARTUP_FAILED')) {
    const { workspaceAdvice } = await import('../bundle/bundle');
    for (const line of workspaceAdvice(folder)) context.console.error(plain(line));
  }
}

async function release(
  context: Context,
  operation: 'promote' | 'rollBack',
  deploymentId: string | undefined,
  options: RolloutOptions,
): Promise<void> {
  const { client } = context;
  // A deployment's id says which project it is in.
  const named = deploymentId !== undefined && context.options.project === undefined;
  const projectId = named
    ? (await client.call('getDeployment', { deploymentId })).projectId
    : await context.projectId();
  await warnIfStopped(context, projectId, options.env);
  const answer = await client.send(operation, {
    projectId,
    environment: options.env,
    query: preconditionOf(options),
    body: { deploymentId, ...gracesOf(options) },
  });
  await report(context, answer, options.wait);
}

async function warnIfStopped(context: Context, projectId: string, environment: string): Promise<void> {
  const { status } = await context.client.call('getEnvironment', { projectId, environment });
  if (status === 'stopped') context.console.error(`${environment} is stopped, and a new deployment starts it.`);
}

async function report(context: Context, answer: Answer<Deployment | ChangeReport>, wait: boolean): Promise<Deployment> {
  const created = answer as Answer<Deployment>;
  if (wait) return showDeployment(context, created.body.id, true);
  context.print(created, (deployment) =>
    sections(deploymentView(deployment), `Follow it with:\n  berthage deploy status ${deployment.id} --watch`),
  );
  return created.body;
}

async function showStatus(context: Context, deploymentId: string, { watch }: { watch?: boolean }): Promise<void> {
  await showDeployment(context, deploymentId, watch ?? false);
}

async function showDeployment(context: Context, deploymentId: string, watch: boolean): Promise<Deployment> {
  const { client } = context;
  const answer = await (watch
    ? context.withProgress((progress) => waitForRollout(client, deploymentId, progress))
    : client.send('getDeployment', { deploymentId }));
  context.print(answer, deploymentView);
  if (watch && answer.body.status !== 'active') context.markFailed();
  return answer.body;
}

async function list(context: Context, { env, limit }: { env?: string; limit: number }): Promise<void> {
  const answer = await context.client.send('listDeployments', {
    projectId: await context.projectId(),
    query: { environment: env, limit },
  });
  context.print(answer, ({ items }) => deploymentTable(items));
}

async function retire(context: Context, deploymentId: string, { yes }: { yes?: boolean }): Promise<void> {
  const { environment } = await context.client.call('getDeployment', { deploymentId });
  await context.confirm(`Fail the runs in ${environment} that are still on this code?`, yes);
  context.print(
    await context.client.send('retireDeployment', { deploymentId }),
    ({ failedRuns }) => `The code is retired, which failed ${countOf(failedRuns, 'run')}.`,
  );
}
