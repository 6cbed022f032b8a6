import { dirname, join } from 'node:path';
import { globSync } from 'tinyglobby';
import { cannotWorkAlone, importsFromOutside } from './cannot-work-alone';
import { withoutGitHooks } from './git-hooks';
import { listFiles } from './list-files';
import { LOCKFILES, type NodeProject } from './node-project';
import { allLocalDependenciesOf, localDependenciesOf, type NodeWorkspace } from './node-workspace';
import {
  isFile,
  isFolder,
  isWithin,
  lifecycleScriptsOf,
  type Needs,
  packageFolderOf,
  readPackage,
  textOf,
} from './project-files';
import { scanImports } from './scan-imports';
import { onlyFetches } from './scripts';
import { tsconfigsNeededBy } from './tsconfig';

const SETTINGS = ['pnpm-workspace.yaml', '.npmrc', '.yarnrc', '.yarnrc.yml', 'bunfig.toml', '.pnpmfile.*'];
const ROOT_FILES = ['package.json', ...LOCKFILES, ...SETTINGS, 'patches/**', '.yarn/{releases,plugins,patches}/**'];
const BUILD_FILES = ['turbo.json', 'nx.json', 'lerna.json'];

/** What a Node agent needs from outside its folder. Undefined if it may work alone, unless its manifest asks for the workspace. */
export function nodeNeeds(node: NodeProject): Needs | undefined {
  const { folder, workspace, manifest } = node;
  const ownFiles = listFiles(folder, { skipsLinkedPackages: true });
  if (manifest.bundle === undefined && !cannotWorkAlone(node, ownFiles)) return undefined;

  const imported = importsFromOutside(node, ownFiles, node.compiles).flatMap(({ file }) => file ?? []);
  const needs = sourcesNeededBy(node, imported);
  if (manifest.install === undefined) return needs;
  addListedPackages(needs, node);
  if (workspace) addWorkspaceRoot(needs, workspace, manifest.install);
  for (const one of [node.root, folder, ...needs.folders].filter(maySetUpGitHooks))
    editScripts(needs, one, withoutGitHooks);
  return needs;
}

function maySetUpGitHooks(folder: string): boolean {
  const scripts = Object.values(readPackage(folder)?.scripts ?? {});
  return lifecycleScriptsOf(folder).length > 0 && scripts.some((script) => withoutGitHooks(script) !== script);
}

/** The code that the agent runs, and what it takes to build that. */
function sourcesNeededBy(node: NodeProject, importedFiles: readonly string[]): Needs {
  const { folder, manifest, localPackages } = node;
  const importedPackages = node.scan.imports.flatMap(({ packageName }) => localPackages.get(packageName ?? '') ?? []);
  const folders = new Set([folder, ...importedPackages]);
  const files = new Set<string>();
  // A file in another package brings that package. One in a folder above the agent comes alone, with the package.json
  // that gives its module type.
  const addFile = (path: string): void => {
    const owner = packageFolderOf(path);
    if (owner !== undefined && !isWithin(owner, folder)) return void folders.add(owner);
    files.add(path);
    if (owner !== undefined && !path.endsWith('.json')) files.add(join(owner, 'package.json'));
  };
  importedFiles.forEach(addFile);

  const installBuilds = node.compiles || (manifest.install !== undefined && !onlyFetches(manifest.install));
  // The loop also visits the folders that it adds.
  for (const one of folders) {
    const mayBeBuilt = installBuilds || lifecycleScriptsOf(one).length > 0;
    for (const { path, isForDevelopment } of localDependenciesOf(one, node.workspace))
      if (isFolder(path) && (mayBeBuilt || !isForDevelopment)) folders.add(path);
    if (!mayBeBuilt) continue;
    const { bases, references } = tsconfigsNeededBy(one, localPackages);
    bases.forEach(addFile);
    for (const referred of references.map(dirname))
      if (!isWithin(referred, folder) && !isWithin(one, referred)) folders.add(referred);
  }
  return { folders: [...folders].slice(1), files: [...files], edited: new Map() };
}

/** An installer wants to see every package that is listed. Of one whose code is not needed, its package.json is enough. */
function addListedPackages(needs: Needs, { folder, root, workspace, manager }: NodeProject): void {
  const whole = [folder, ...needs.folders];
  // Modern Yarn and Bun refuse a lockfile that names a member of the workspace which is not there.
  const members = manager === 'modern yarn' || manager === 'bun' ? [...(workspace?.members.values() ?? [])] : [];
  const listed = allLocalDependenciesOf([...whole, root, ...members], workspace).map(({ path }) => path);
  for (const path of [...members, ...listed]) {
    if (isFile(path)) needs.files.push(path);
    else if (!whole.includes(path)) editScripts(needs, path, () => undefined);
  }
}

function addWorkspaceRoot(needs: Needs, { root, namedPaths }: NodeWorkspace, install: string): void {
  const patterns = onlyFetches(install) ? ROOT_FILES : [...ROOT_FILES, ...BUILD_FILES];
  const scripts = lifecycleScriptsOf(root);
  const runByScripts = scripts
    .flatMap((script) => script.split(/[\s'";&|]+/).map((word) => join(root, word)))
    .filter(isFile);
  const importedByScripts = scanImports(runByScripts, new Map()).imports.flatMap(({ file }) => file ?? []);
  needs.folders.push(...namedPaths.filter(isFolder));
  needs.files.push(
    ...globSync(patterns, { cwd: root, dot: true }).map((name) => join(root, name)),
    ...[...namedPaths, ...runByScripts, ...importedByScripts].filter(isFile),
  );
}

/** A script for which `edit` returns undefined is dropped. */
function editScripts(needs: Needs, folder: string, edit: (script: string) => string | undefined): void {
  const path = join(folder, 'package.json');
  const before = readPackage(folder)?.scripts;
  if (before === undefined) return;
  const scripts = Object.fromEntries(Object.entries(before).map(([name, script]) => [name, edit(script)]));
  needs.edited.set(path, JSON.stringify({ ...(JSON.parse(textOf(path) ?? '') as object), scripts }, null, 2));
}
