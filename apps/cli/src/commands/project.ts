import type { Answer, Client } from '@berthage/client';
import { formatResources, type Project } from '@berthage/contracts';
import { Argument, type Command } from 'commander';
import { SDK_PACKAGES } from '../bundle/sdk-packages';
import { act, Context, splitProjectName } from '../context';
import { UsageFailure } from '../failure';
import { ago, table } from '../terminal/text';

const LANGUAGES = ['typescript', 'python'] as const;
type Language = (typeof LANGUAGES)[number];

export function addProjectCommands(program: Command): void {
  program
    .command('sdk-path')
    .description('print the folder of an SDK that this CLI ships, for npm or pip to install')
    .addArgument(new Argument('<language>').choices(LANGUAGES))
    .action(act(({ console }, language: Language) => console.log(SDK_PACKAGES[language])));

  const group = program.command('project').description('list, create and delete projects');
  group
    .command('list')
    .description('list projects')
    .action(act(async (context) => context.printAll(await context.client.all('listProjects', {}), projectTable)));
  group
    .command('create <name>')
    .description('create a project, as slug or org/slug')
    .action(
      act(async (context, name: string) =>
        context.print(await createProject(context.client, name), (project) => projectTable([project])),
      ),
    );
  group
    .command('delete <name>')
    .description('delete a project')
    .option('--force', 'cancel its unfinished runs')
    .option('-y, --yes', 'do not ask')
    .action(act(remove));
}

function projectTable(projects: readonly Project[]): string {
  if (projects.length === 0) return 'No projects. "berthage init" creates one.';
  return table(
    ['PROJECT', 'ID', 'QUOTA', 'CREATED'],
    projects.map(({ org, slug, id, quota, createdAt }) => [
      `${org}/${slug}`,
      id,
      formatResources(quota),
      ago(createdAt),
    ]),
  );
}

export async function createProject(client: Client, name: string, flag = ''): Promise<Answer<Project>> {
  const { org, slug } = splitProjectName(name);
  const orgs = org === undefined ? [...new Set((await client.call('me', {})).roles.map((role) => role.org))] : [org];
  const [only] = orgs;
  if (only === undefined || orgs.length > 1)
    throw new UsageFailure(
      `In which organization? Write it as ${flag}ORG/${slug}. Yours are: ${orgs.join(', ') || 'none'}.`,
    );
  return client.send('createProject', { org: only, body: { slug } });
}

async function remove(
  context: Context,
  project: string,
  { force, yes }: { force?: boolean; yes?: boolean },
): Promise<void> {
  const projectId = await new Context(context.invocation, { project }).projectId();
  await context.confirm(`Delete ${project}, with all its environments and runs?`, yes);
  context.print(
    await context.client.send('deleteProject', { projectId, query: { force } }),
    () => `${project} is deleted.`,
  );
}
