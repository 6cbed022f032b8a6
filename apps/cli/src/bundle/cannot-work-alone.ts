// Bundling a workspace's root runs its scripts and uploads its settings, which can break an agent that works without
// it. So this file finds only the reasons for which the agent alone is sure to fail. In a doubtful case, it is bundled
// alone.

import { join } from 'node:path';
import { NODE_SDK_FOLDER } from '@berthage/contracts';
import type { BundleFile } from './list-files';
import type { NodeProject } from './node-project';
import { allLocalDependenciesOf, type LocalDependency, localDependenciesOf } from './node-workspace';
import { isFile, isWithin, readPackage, textOf } from './project-files';
import { firstRequiredCallOf, installsAsListed, requiredCallsOf } from './read-install';
import { type Import, scanImports } from './scan-imports';
import { NPM_CI, packageScriptIn } from './scripts';
import { tsconfigsNeededBy } from './tsconfig';

/** Yarn 1 and Bun are not listed, since they install without a lockfile whatever their flags say. */
const NEEDS_LOCKFILE = new RegExp(`${NPM_CI.source}|\\bpnpm\\S* (install|i) .*--frozen-lockfile( |$)`);
const RUNS_IN_OTHER_PACKAGE = /^npm .* (-w|--workspace)[ =]|^yarn workspace /;

export function cannotWorkAlone(node: NodeProject, ownFiles: readonly BundleFile[]): boolean {
  const imported = packagesImportedAtStart(node, ownFiles);
  return (
    importsFileFromOutside(node, ownFiles) ||
    compilerNeedsOutside(node) ||
    installNeedsRoot(node) ||
    (node.installer === undefined ? importsLocalPackage(node, imported) : dependsOnOutside(node, imported))
  );
}

/** The imports by a path that leaves the agent's folder, of the code that is run or compiled. */
export function importsFromOutside(node: NodeProject, ownFiles: readonly BundleFile[], compiles: boolean): Import[] {
  const isCompiled = ({ name }: BundleFile): boolean =>
    compiles && /\.[cm]?ts$/.test(name) && !/node_modules\/|\b(tests?|spec|config)\b/.test(name);
  const compiled = ownFiles.filter(isCompiled).map(({ source }) => source);
  return [...node.scan.imports, ...scanImports(compiled, node.localPackages).imports].filter(
    ({ packageName, file }) => !packageName && file && !isWithin(node.folder, file) && isFile(file),
  );
}

function importsFileFromOutside(node: NodeProject, ownFiles: readonly BundleFile[]): boolean {
  const checksTypes = mustRunTsc(node);
  return importsFromOutside(node, ownFiles, checksTypes).some(
    ({ from, file, isEager }) => isEager && isWithin(node.folder, from) && (checksTypes || !hasOnlyTypes(file)),
  );
}

/**
 * Whether a file exports only types. A loader such as tsx drops the import of such a file, so it need not be bundled.
 */
function hasOnlyTypes(file = ''): boolean {
  const source = /\.[cm]?ts$/.test(file) ? (textOf(file) ?? '') : '';
  return /^export /m.test(source) && !/^export (?!type|interface|declare)/m.test(source);
}

function mustRunTsc({ manifest, folder }: NodeProject): boolean {
  const scripts = readPackage(folder)?.scripts ?? {};
  return [manifest.install ?? '', manifest.command]
    .flatMap(requiredCallsOf)
    .flatMap((call) => [call, ...requiredCallsOf(scripts[packageScriptIn(call.split(' ')) ?? ''] ?? '')])
    .some((call) => /^((npx|pnpm|yarn)( exec)? )?(tsc|tsgo)( (?!.*\.ts\b)|$)/.test(call));
}

function compilerNeedsOutside(node: NodeProject): boolean {
  if (!mustRunTsc(node)) return false;
  const { bases, references } = tsconfigsNeededBy(node.folder, node.localPackages);
  return [...bases, ...references].some((path) => !isWithin(node.folder, path));
}

function installNeedsRoot({ folder, workspace, manifest: { install = '' } }: NodeProject): boolean {
  if (workspace === undefined) return false;
  const first = firstRequiredCallOf(install);
  const own = readPackage(folder);
  // An agent that does not name its own version of Yarn gets Yarn 1, which has no such command.
  const lacksModernYarn = own?.packageManager === undefined && !isFile(join(folder, '.yarnrc.yml'));
  const ranges = Object.values({ ...own?.devDependencies, ...own?.dependencies });
  return (
    NEEDS_LOCKFILE.test(first) ||
    (first.startsWith('yarn workspaces focus') && lacksModernYarn) ||
    requiredCallsOf(install).some((call) => RUNS_IN_OTHER_PACKAGE.test(call)) ||
    (first !== '' && installsAsListed(install) && ranges.some((range) => /^(workspace|catalog):/.test(range)))
  );
}

/** The packages that the agent cannot start without, and that are not among its own files. */
function packagesImportedAtStart({ scan, folder }: NodeProject, ownFiles: readonly BundleFile[]): string[] {
  const bundled = new Set([`${NODE_SDK_FOLDER}/package.json`, ...ownFiles.map(({ name }) => name)]);
  return scan.imports
    .filter(({ isEager, from, file }) => isEager && isWithin(folder, from) && !hasOnlyTypes(file))
    .flatMap(({ packageName }) => packageName ?? [])
    .filter((name) => !bundled.has(`node_modules/${name}/package.json`));
}

/** An install that calls no package manager by name may still do so through a script. */
function importsLocalPackage({ folder, localPackages, manifest, workspace }: NodeProject, imported: string[]): boolean {
  const unpublished = localDependenciesOf(folder, workspace).filter(isOnlyOnDisk);
  return imported.some(
    (name) =>
      !isWithin(folder, localPackages.get(name) ?? folder) &&
      (manifest.install === undefined || unpublished.some((one) => one.name === name)),
  );
}

function dependsOnOutside(node: NodeProject, imported: readonly string[]): boolean {
  const { folder, workspace, manifest } = node;
  const { install = '' } = manifest;
  if (!installsAsListed(install)) return false;
  const mayFail = /\|\|\s*(true|:|echo|exit 0)(?![\w-])/.test(install);
  const isNeeded = (owner: string, name: string): boolean =>
    imported.includes(name) || (!mayFail && Object.hasOwn(readPackage(owner)?.dependencies ?? {}, name));
  const inside = allLocalDependenciesOf([folder], workspace)
    .map(({ path }) => path)
    .filter((path) => isWithin(folder, path));
  const needsLocalPackage = [folder, ...inside].some((owner) =>
    localDependenciesOf(owner, workspace).some(
      (one) => !isWithin(folder, one.path) && isOnlyOnDisk(one) && isNeeded(owner, one.name),
    ),
  );
  if (needsLocalPackage || workspace === undefined) return needsLocalPackage;

  const own = readPackage(folder);
  const listed = {
    ...own?.peerDependencies,
    ...own?.optionalDependencies,
    ...own?.devDependencies,
    ...own?.dependencies,
  };
  if (Object.entries(listed).some(([name, range]) => range.startsWith('catalog:') && isNeeded(folder, name)))
    return true;
  // A package that the agent does not list may come with one that it does, unless it is private.
  const fetchesNothing = Object.keys(listed).every((name) => `node_modules/${name}` === NODE_SDK_FOLDER);
  return imported.some((name) => {
    const member = workspace.members.get(name);
    if (Object.hasOwn(listed, name) || install.includes(name) || member === folder) return false;
    if (member !== undefined) return fetchesNothing || readPackage(member)?.private;
    return fetchesNothing && Object.hasOwn(readPackage(workspace.root)?.dependencies ?? {}, name);
  });
}

/** A range of versions may mean a release in a registry, unless the package here is private and has that major version. */
function isOnlyOnDisk({ range, path }: LocalDependency): boolean {
  if (/^(\*?$|\.|(workspace|file|link|portal):)/.test(range)) return true;
  const local = readPackage(path);
  const majorOf = (version = range): string | undefined => /\d+/.exec(version)?.[0];
  return (local?.private ?? false) && (range.startsWith('>') || majorOf(local?.version) === majorOf(range));
}
