import { realpathSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { parse as parseToml } from 'smol-toml';
import { z } from 'zod';
import type { Manifest } from '@berthage/contracts';
import { memberFolders } from './node-workspace';
import { foldersAbove, isFile, isFolder, isWithin, type Needs, readConfig, Texts, textOf } from './project-files';
import { firstRequiredCallOf, requiredCallsOf } from './read-install';

const ROOT_FILES = ['pyproject.toml', 'uv.lock', 'uv.toml', '.python-version'];

const Source = z.object({ path: z.string().optional(), workspace: z.boolean().optional() }).catch({});
/** A name may have several sources, each for some platforms. */
const Sources = z.record(z.string(), z.union([z.array(Source), Source.transform((one) => [one])])).catch({});
/** A dependency group may also hold tables, which include other groups. */
const Requirements = z.array(z.string().catch('')).catch([]);
const RequirementGroups = z.record(z.string(), Requirements).catch({});

const Pyproject = z.object({
  project: z
    .object({
      name: z.string(),
      dynamic: Texts,
      dependencies: Requirements,
      'optional-dependencies': RequirementGroups,
    })
    .optional()
    .catch(undefined),
  'dependency-groups': RequirementGroups,
  tool: z
    .object({
      uv: z
        .object({
          sources: Sources,
          'dev-dependencies': Requirements,
          workspace: z.object({ members: Texts, exclude: Texts }).optional(),
        })
        .optional(),
      poetry: z
        .object({ dependencies: Sources, group: z.record(z.string(), z.object({ dependencies: Sources })).catch({}) })
        .optional(),
    })
    .optional(),
});

interface UvWorkspace {
  root: string;
  members: string[];
}

const readPyproject = (folder: string): z.infer<typeof Pyproject> | undefined =>
  readConfig(join(folder, 'pyproject.toml'), parseToml, Pyproject);

/** The name at the start of a requirement, in the form in which Python compares names. */
const nameIn = (requirement: string): string =>
  (/^[\w.-]*/.exec(requirement.trim())?.[0] ?? '').toLowerCase().replace(/[-_.]+/g, '-');

/** What a Python install needs from outside the agent's folder. Undefined if it may work alone, unless the manifest asks for the workspace. */
export function pythonNeeds(folder: string, { install = '', bundle }: Manifest): Needs | undefined {
  const usesUv = /\buv (sync|run|export)\b/.test(install) && !install.includes('--no-sources');
  const workspace = usesUv ? findUvWorkspace(folder) : undefined;
  const closureOf = (start: readonly string[], withGroups = true): string[] => {
    const all = new Set(start);
    for (const one of all) {
      if (usesUv) for (const path of uvDependenciesOf(one, workspace, withGroups)) all.add(path);
      if (/\bpoetry\b/.test(install)) for (const path of poetryDependenciesOf(one, withGroups)) all.add(path);
    }
    return [...all];
  };
  const outsideFor = (script: string, withGroups: boolean): string[] =>
    closureOf([folder, ...pathsGivenToPip(folder, script)], withGroups).filter((path) => !isWithin(folder, path));

  // Only the install's required calls count. It may leave out a group of dependencies, or get by without some call, so
  // neither is sure to be needed.
  const cannotWorkAlone =
    outsideFor(requiredCallsOf(install).join('\n'), false).length > 0 ||
    (workspace !== undefined && /^uv .*--(frozen|locked)\b/.test(firstRequiredCallOf(install)));
  if (bundle === undefined && !cannotWorkAlone) return undefined;
  const outside = outsideFor(install, true);
  const needs: Needs = { folders: outside.filter(isFolder), files: outside.filter(isFile), edited: new Map() };
  if (workspace === undefined) return needs;

  needs.files.push(...ROOT_FILES.map((name) => join(workspace.root, name)).filter(isFile));
  // uv checks its lockfile against every member. It reads only their pyproject.toml, unless that leaves something to a build.
  for (const path of closureOf([workspace.root, ...workspace.members])) {
    if (isFile(path)) needs.files.push(path);
    else if (readPyproject(path)?.project?.dynamic.length === 0) needs.files.push(join(path, 'pyproject.toml'));
    else if (path !== workspace.root && path !== folder) needs.folders.push(path);
  }
  return needs;
}

function findUvWorkspace(folder: string): UvWorkspace | undefined {
  if (isFile(join(folder, 'uv.lock'))) return undefined;
  for (const root of foldersAbove(folder)) {
    const { members: included = [], exclude = [] } = readPyproject(root)?.tool?.uv?.workspace ?? {};
    const members = memberFolders(root, [...included, ...exclude.map((pattern) => `!${pattern}`)], 'pyproject.toml');
    if (members.includes(folder)) return { root, members };
  }
  return undefined;
}

function uvDependenciesOf(folder: string, workspace: UvWorkspace | undefined, withGroups: boolean): string[] {
  const own = readPyproject(folder);
  const groups = [own?.project?.['optional-dependencies'], own?.['dependency-groups']].flatMap((one) =>
    Object.values(one ?? {}),
  );
  const required = [own?.project?.dependencies, ...(withGroups ? [own?.tool?.uv?.['dev-dependencies'], ...groups] : [])]
    .flatMap((one) => one ?? [])
    .map(nameIn);
  // A member also has the sources of the workspace's root.
  return [folder, ...(workspace ? [workspace.root] : [])].flatMap((owner) =>
    Object.entries(readPyproject(owner)?.tool?.uv?.sources ?? {})
      .filter(([name]) => required.includes(nameIn(name)))
      .flatMap(([name, sources]) =>
        sources.flatMap((source) => {
          if (!source.workspace || workspace === undefined) return existingPath(owner, source.path);
          const isNamed = (member: string): boolean =>
            nameIn(readPyproject(member)?.project?.name ?? '') === nameIn(name);
          return [workspace.root, ...workspace.members].filter(isNamed);
        }),
      ),
  );
}

function poetryDependenciesOf(folder: string, withGroups: boolean): string[] {
  const poetry = readPyproject(folder)?.tool?.poetry;
  const sources = [poetry, ...(withGroups ? Object.values(poetry?.group ?? {}) : [])].flatMap((group) =>
    Object.values(group?.dependencies ?? {}),
  );
  return sources.flat().flatMap(({ path }) => existingPath(folder, path));
}

/** The folders, wheels and further lists that pip's arguments and requirements files name. */
function pathsGivenToPip(folder: string, install: string): string[] {
  const found = new Set<string>();
  // A list is relative to the list that names it, and a package to the folder in which pip runs.
  const read = (text: string, listFolder: string): void => {
    const words = text.replace(/(^|\s)#.*/g, '').split(/[\s='"]+/);
    for (const [index, word] of words.entries()) {
      const isList = /^(-r|-c|--requirement|--constraint)$/.test(words[index - 1] ?? '');
      const named = word.replace(/^file:|\[.*\]$/g, '');
      if (!isList && !named.startsWith('../')) continue;
      for (const path of existingPath(isList ? listFolder : folder, named).filter((one) => !found.has(one))) {
        found.add(path);
        if (isList) read(textOf(path) ?? '', dirname(path));
      }
    }
  };
  for (const [call] of install.matchAll(/\bpip3? (install|sync) [^&;|\n]*/g)) read(call, folder);
  return [...found];
}

function existingPath(folder: string, path: string | undefined): string[] {
  const absolute = path === undefined || isAbsolute(path) ? undefined : resolve(folder, path);
  return absolute !== undefined && (isFile(absolute) || isFolder(absolute)) ? [realpathSync(absolute)] : [];
}
