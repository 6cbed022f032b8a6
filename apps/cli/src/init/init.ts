import { lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { ApiError, UnreachableError } from '@berthage/client';
import { Id, MANIFEST_FILE, type Project, Slug } from '@berthage/contracts';
import { createProject } from '../commands/project';
import { type Context, findProject, splitProjectName } from '../context';
import { EXIT, Failure, UsageFailure } from '../failure';
import { readManifest } from '../manifest';
import { indent, plain, sections } from '../terminal/text';
import { javascriptTemplate } from './javascript-template';
import { pythonTemplate } from './python-template';
import type { Has, Template, TemplateName } from './template';
import { typescriptTemplate } from './typescript-template';

const TEMPLATES: Record<TemplateName, (has: Has, name: string) => Template | Promise<Template>> = {
  javascript: javascriptTemplate,
  typescript: typescriptTemplate,
  python: pythonTemplate,
};

/** Writes a template, unless the folder has a manifest. With a server at hand, it also creates the project. */
export async function init(context: Context, templateName: TemplateName): Promise<void> {
  const folder = context.invocation.path('.');
  // A broken symbolic link counts as a file of the user's too, and is not overwritten.
  const has: Has = (file) => lstatSync(join(folder, file), { throwIfNoEntry: false }) !== undefined;
  const manifest = has(MANIFEST_FILE) ? readManifest(folder) : undefined;
  const wanted = checkProjectName(context.options.project ?? manifest?.project ?? slugOf(folder));
  const { project, outcome } = await findOrCreateProject(context, wanted);
  const name = project ? `${project.org}/${project.slug}` : wanted;

  const template = manifest ? undefined : await TEMPLATES[templateName](has, slugOf(folder));
  const files = Object.entries(template ? { ...template.files, [MANIFEST_FILE]: manifestOf(name, template) } : {});
  const written = files.map(([file, content]) => {
    if (has(file)) return `Kept your ${file}.`;
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), content, { flag: 'wx' });
    return `Wrote ${file}.`;
  });

  const steps = [
    ...(manifest && manifest.project === undefined ? [`add "project: ${name}" to ${MANIFEST_FILE}`] : []),
    ...(template?.steps ?? []),
    ...(project ? [] : ['berthage init    # again, once you are signed in to a running server']),
    'berthage deploy',
    ...(template ? [`berthage run hello --input '{"name": "Berthage"}'`] : []),
  ];
  if (context.isJson && project === undefined) context.say(outcome);
  context.print({ body: project, text: JSON.stringify(project ?? null) }, () =>
    sections(
      [outcome, ...written].join('\n'),
      template?.note,
      `Next:\n${indent(steps.join('\n'))}`,
      'While you work on it, "berthage dev" runs it on this machine and restarts it on each change.',
    ),
  );
}

function slugOf(folder: string): string {
  const slug = basename(resolve(folder))
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 63)
    .replace(/^-|-$/g, '');
  return slug || 'agent';
}

/** The name is checked here, because it goes into the manifest even when there is no server to refuse it. */
function checkProjectName(name: string): string {
  const { org, slug } = splitProjectName(name);
  const isValid = Id.safeParse(name).success || [org ?? slug, slug].every((part) => Slug.safeParse(part).success);
  if (isValid) return name;
  throw new UsageFailure(
    `${name} cannot name a project. Give org/slug, a slug or an id. A slug is up to 63 lowercase letters, digits and hyphens.`,
  );
}

async function findOrCreateProject(context: Context, name: string): Promise<{ project?: Project; outcome: string }> {
  try {
    const { client } = context;
    const existing = name.startsWith('prj_')
      ? await client.call('getProject', { projectId: name })
      : await findProject(client, name);
    const project = existing ?? (await createProject(client, name, '--project ')).body;
    return { project, outcome: `${existing ? 'Using' : 'Created'} the project ${project.org}/${project.slug}.` };
  } catch (error) {
    const lacksServerOrLogin =
      error instanceof UnreachableError ||
      (error instanceof Failure && error.exitCode === EXIT.signedOut) ||
      (error instanceof ApiError && error.problem.code === 'UNAUTHENTICATED');
    if (!lacksServerOrLogin) throw error;
    return { outcome: `The project ${name} was not created. ${plain(error.message)}` };
  }
}

function manifestOf(project: string, { command, install }: Template): string {
  return `project: ${project}\ncommand: ${command}\n${install ? `install: ${install}\n` : ''}`;
}
