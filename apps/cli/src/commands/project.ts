import { existsSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import type { Answer, Client } from '@berthage/client';
import { formatResources, MANIFEST_FILE, type Project } from '@berthage/contracts';
import { Argument, type Command, Option } from 'commander';
import { SDK_PACKAGES } from '../bundle/shipped-sdks';
import { act, Context, findProject, splitProjectName } from '../context';
import { UsageFailure } from '../failure';
import { type Language, LANGUAGES, templateFor } from '../templates';
import { ago, table } from '../terminal/text';

export function addProjectCommands(program: Command): void {
  program
    .command('init')
    .description('make this folder a project, with a worker to start from')
    .addOption(new Option('--template <language>').choices(LANGUAGES).default('typescript'))
    .action(act(init));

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

/** Writes only the files that are missing. */
async function init(context: Context, { template }: { template: Language }): Promise<void> {
  const { client } = context;
  const folder = context.invocation.path('.');
  const has = (file: string): boolean => existsSync(join(folder, file));
  const manifest = has(MANIFEST_FILE) ? (await import('../manifest')).readManifest(folder) : undefined;
  const fromFolder = basename(resolve(folder))
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 63)
    .replace(/^-|-$/g, '');
  const name = context.options.project ?? manifest?.project ?? (fromFolder || 'agent');
  const existing = name.startsWith('prj_')
    ? await client.call('getProject', { projectId: name })
    : await findProject(client, name);
  const project = existing ?? (await createProject(client, name, '--project ')).body;
  const fullName = `${project.org}/${project.slug}`;

  const lines = [`${existing ? 'Using' : 'Created'} the project ${fullName}.`];
  const { file: workerFile, source, command, install } = templateFor(template, has);
  const fields = `project: ${fullName}\ncommand: ${command}\n${install ? `install: ${install}\n` : ''}`;
  const files: Record<string, string> = manifest ? {} : { [MANIFEST_FILE]: fields, [workerFile]: source };
  for (const [file, text] of Object.entries(files).filter(([path]) => !has(path))) {
    writeFileSync(join(folder, file), text);
    lines.push(`Wrote ${file}.`);
  }
  const next = [
    '',
    'Next:',
    ...(manifest && manifest.project === undefined ? [`  add "project: ${fullName}" to ${MANIFEST_FILE}`] : []),
    '  berthage deploy',
    ...(manifest ? [] : [`  berthage run hello --input '{"name": "Berthage"}'`]),
  ];
  context.print({ body: project, text: JSON.stringify(project) }, () => [...lines, ...next].join('\n'));
}
