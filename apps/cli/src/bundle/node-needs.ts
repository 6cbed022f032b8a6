import { dirname, join, resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import { type BundleFile, exclusionOf, listFiles } from './list-files';
import { LOCKFILES, type NodeProject } from './node-project';
import {
  allLocalDependenciesOf,
  type LocalDependency,
  localDependenciesOf,
  type NodeWorkspace,
} from './node-workspace';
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
import { findSource, scanImports } from './scan-imports';
import { onlyFetches } from './scripts';
import { tsconfigsNeededBy } from './tsconfig';

const SETTINGS = ['pnpm-workspace.yaml', '.npmrc', '.yarnrc', '.yarnrc.yml', 'bunfig.toml', '.pnpmfile.*'];
const ROOT_FILES = ['package.json', ...LOCKFILES, ...SETTINGS, 'patches/**', '.yarn/{releases,plugins,patches}/**'];
const BUILD_FILES = ['turbo.json', 'nx.json', 'lerna.json'];
const NEEDS_LOCKFILE = /\bnpm ci\b|--frozen-lockfile|--immutable|\bworkspaces focus\b/;
const BUILDS_OTHER_PACKAGES = / (-w|-r|-b|--workspaces?|--filter|--build)\b|\.\.\//;
/** These set up git hooks, and would fail on a server, which has neither the repository nor, often, the tool. */
const SETS_UP_GIT_HOOKS = /^(npx )?(husky|lefthook|simple-git-hooks)( install)?$/;

/** What a Node agent needs from outside its folder. Undefined if it needs nothing, as when it was built into one file. */
export function nodeNeeds(node: NodeProject): Needs | undefined {
  const { folder, workspace, manifest } = node;
  const ownFiles = listFiles(folder, { skipsLinkedPackages: true });
  const imported = filesImportedFromOutside(node, ownFiles);
  const { bases, references } = tsconfigsNeededBy(folder, node.localPackages);
  const reachesOutside =
    imported.length > 0 ||
    (node.compiles && [...bases, ...references].some((path) => !isWithin(folder, path))) ||
    (node.installer === undefined ? mayImportLocalPackage(node, ownFiles) : installerReachesOutside(node));
  if (!reachesOutside) return undefined;

  const needs = sourcesNeededBy(node, imported);
  if (manifest.install === undefined) return needs;
  addListedPackages(needs, node);
  if (workspace) addWorkspaceRoot(needs, workspace, manifest.install);
  return needs;
}

/** The files that the agent's code imports by a path that leaves its folder, whatever its package.json says. */
function filesImportedFromOutside(node: NodeProject, ownFiles: readonly BundleFile[]): string[] {
  const isCompiled = ({ name }: BundleFile): boolean =>
    node.compiles && /\.[cm]?ts$/.test(name) && !/node_modules\/|\b(tests?|spec|config)\b/.test(name);
  const compiled = ownFiles.filter(isCompiled).map(({ source }) => source);
  const outside = [...node.scan.imports, ...scanImports(compiled, node.localPackages).imports].filter(
    ({ packageName, file }) => !packageName && file && !isWithin(node.folder, file) && isFile(file),
  );
  const isNeeded = outside.some(({ from, isEager }) => isEager && isWithin(node.folder, from));
  return isNeeded ? outside.flatMap(({ file }) => file ?? []) : [];
}

function mayImportLocalPackage(node: NodeProject, ownFiles: readonly BundleFile[]): boolean {
  const { folder, scan } = node;
  const listed = localDependenciesOf(folder, node.workspace).filter(({ isForDevelopment }) => !isForDevelopment);
  const names = [
    ...scan.imports.flatMap(({ packageName }) => packageName ?? []),
    ...(scan.isComplete ? [] : listed.map(({ name }) => name)),
  ];
  const bundled = new Set(ownFiles.map(({ name }) => name));
  const isOutside = (name: string): boolean => !isWithin(folder, node.localPackages.get(name) ?? folder);
  return names.some((name) => isOutside(name) && !bundled.has(`node_modules/${name}/package.json`));
}

function installerReachesOutside(node: NodeProject): boolean {
  const { folder, workspace, manifest, scan } = node;
  const outside = allLocalDependenciesOf([folder], workspace).filter(({ path }) => !isWithin(folder, path));
  if (workspace === undefined) return outside.length > 0;
  const own = readPackage(folder);
  const listed = { ...own?.optionalDependencies, ...own?.devDependencies, ...own?.dependencies };
  const hoisted = [...Object.keys(readPackage(workspace.root)?.dependencies ?? {}), ...workspace.members.keys()];
  return (
    NEEDS_LOCKFILE.test(manifest.install ?? '') ||
    Object.values(listed).some((range) => range.startsWith('catalog:')) ||
    scan.imports.some(
      ({ packageName: name = '', isEager }) => isEager && hoisted.includes(name) && !(name in listed),
    ) ||
    (outside.length > 0 && !areBetterFetched(outside, node))
  );
}

/** A published package that is not built in the workspace, and that `install` does not build, comes from the registry. */
function areBetterFetched(packages: readonly LocalDependency[], { manifest, scan }: NodeProject): boolean {
  const isPublished = ({ range, path }: LocalDependency): boolean =>
    /^[\^~>=\d]/.test(range) && !readPackage(path)?.private;
  const isUnbuilt = ({ name, path }: LocalDependency): boolean => {
    const main = findSource(resolve(path, readPackage(path)?.main ?? 'index.js'));
    const entry = scan.imports.find(({ packageName }) => packageName === name)?.file ?? main;
    return !isFile(entry) || exclusionOf(path, entry) !== undefined;
  };
  return !BUILDS_OTHER_PACKAGES.test(manifest.install ?? '') && packages.every(isPublished) && packages.some(isUnbuilt);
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
  // These two refuse a lockfile that names a member which is not there.
  const members = manager === 'modern yarn' || manager === 'bun' ? [...(workspace?.members.values() ?? [])] : [];
  const listed = allLocalDependenciesOf([...whole, root, ...members], workspace).map(({ path }) => path);
  for (const path of [...members, ...listed]) {
    if (isFile(path)) needs.files.push(path);
    else if (!whole.includes(path)) dropScripts(needs, path, () => true);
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
  const setsUpGitHooks = (script: string): boolean => SETS_UP_GIT_HOOKS.test(script);
  if (scripts.some(setsUpGitHooks)) dropScripts(needs, root, setsUpGitHooks);
}

function dropScripts(needs: Needs, folder: string, isDropped: (script: string) => boolean): void {
  const path = join(folder, 'package.json');
  const scripts = readPackage(folder)?.scripts;
  if (scripts === undefined) return;
  const kept = Object.fromEntries(Object.entries(scripts).filter(([, script]) => !isDropped(script)));
  const text = JSON.stringify({ ...(JSON.parse(textOf(path) ?? '') as object), scripts: kept }, null, 2);
  needs.edited.set(path, text);
}
