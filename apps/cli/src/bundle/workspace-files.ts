import { realpathSync, statSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { type Manifest, MANIFEST_FILE, replacingItsShell, USE_LOCAL_PROGRAMS } from '@berthage/contracts';
import shellQuote from 'shell-quote';
import { stringify } from 'yaml';
import { type BundleFile, exclusionOf, listFiles, posix } from './list-files';
import type { NodeProject } from './node-project';
import { isWithin, lifecycleScriptsOf, type Needs, readPackage, textOf } from './project-files';
import { NPM_INSTALL_NAMES } from './scripts';

const LINK_SCRIPT = '.berthage/link-packages.sh';
const INSTALLED_PACKAGES = /(^|\/)node_modules$/;
const NPM_INSTALL_OF_NO_PACKAGE = new RegExp(`\\bnpm (${NPM_INSTALL_NAMES}|prune)(?=( +-[\\w=-]+)* *($|[&;|]))`, 'gm');

/** The files of a bundle whose top is above the agent's folder. The first of `packages` is the agent. */
export function workspaceFiles(
  top: string,
  packages: readonly string[],
  needs: readonly Needs[],
  node: NodeProject,
): BundleFile[] {
  const nameOf = (path: string): string => posix(relative(top, path));
  const isAllowed = (path: string): boolean => isWithin(top, path) && exclusionOf(top, path) === undefined;
  const copied = (source: string): BundleFile => {
    const { size, mode } = statSync(source);
    return { name: nameOf(source), source, bytes: size, isExecutable: (mode & 0o100) !== 0 };
  };
  const written = (name: string, text: string): BundleFile => {
    const contents = Buffer.from(text);
    return { name, source: join(top, name), contents, bytes: contents.length, isExecutable: false };
  };

  const hasInstaller = node.installer !== undefined;
  const links = hasInstaller ? '' : linkScript(top, packages.slice(1), node);
  const firstSteps = [
    ...(links === '' ? [] : [`sh ${LINK_SCRIPT}`]),
    ...packagesThatNpmOnlyLinks(packages, node).map((path) => npmInstallIn(nameOf(path), path)),
  ];
  const leavesOut = hasInstaller ? INSTALLED_PACKAGES : undefined;
  const singleFiles = needs.flatMap(({ files }) => files);
  const files = [
    ...singleFiles.filter((path) => isAllowed(path) && isAllowed(realpathSync(path))).map(copied),
    ...packages.flatMap((path) => listFiles(path, { top, leavesOut, skipsLinkedPackages: true })),
    ...needs.flatMap(({ edited }) => [...edited].map(([path, text]) => written(nameOf(path), text))),
    ...(links === '' ? [] : [written(LINK_SCRIPT, `set -e\n${links}`)]),
    written(MANIFEST_FILE, stringify(manifestAtTop(nameOf(node.folder), node, firstSteps), { lineWidth: 0 })),
  ];
  // Of two files with one name, the later is kept.
  const byName = new Map(files.map((file) => [file.name, file]));
  return [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Links packages into node_modules, as a package manager would. An upload cannot hold links itself. */
function linkScript(top: string, packages: readonly string[], node: NodeProject): string {
  const calls = [...node.localPackages]
    .filter(([, path]) => packages.includes(path))
    .flatMap(([name, path]) => {
      const link = `node_modules/${name}`;
      return [
        ['mkdir', '-p', dirname(link)],
        ['ln', '-sn', posix(relative(join(top, dirname(link)), path)), link],
      ];
    });
  return calls.map((words) => `${shellQuote.quote(words)}\n`).join('');
}

/** Outside a workspace, npm links to a `file:` folder and installs none of that folder's own dependencies. The deepest come first. */
function packagesThatNpmOnlyLinks(packages: readonly string[], node: NodeProject): string[] {
  const settings = `${node.manifest.install ?? ''} ${textOf(join(node.folder, '.npmrc')) ?? ''}`;
  const authorSeesToThem = /install-links|\.\./.test(settings);
  if (node.workspace || node.installer !== 'npm' || authorSeesToThem) return [];
  const needsInstall = (path: string): boolean =>
    Object.keys(readPackage(path)?.dependencies ?? {}).length > 0 || lifecycleScriptsOf(path).length > 0;
  return packages.filter((path) => !isWithin(node.folder, path) && needsInstall(path)).toReversed();
}

function npmInstallIn(name: string, folder: string): string {
  // A script such as "prepare" needs the development dependencies.
  const flags = lifecycleScriptsOf(folder).length > 0 ? [] : ['--omit=dev'];
  return [shellQuote.quote(['npm', 'install', '--prefix', `./${name}`]), ...flags].join(' ');
}

function manifestAtTop(agentPath: string, node: NodeProject, firstSteps: readonly string[]): Manifest {
  const inAgentFolder = (script: string): string =>
    `${shellQuote.quote(['cd', `./${agentPath}`])} && ${USE_LOCAL_PROGRAMS} && ${script}`;
  const { command, install } = node.manifest;
  const steps = [
    ...firstSteps,
    ...(install === undefined ? [] : [inAgentFolder(node.workspace ? inWorkspace(install, node) : install)]),
  ];
  return {
    ...node.manifest,
    bundle: undefined,
    command: inAgentFolder(replacingItsShell(command)),
    install: steps.join(' && ') || undefined,
  };
}

function inWorkspace(install: string, { installer }: NodeProject): string {
  // Yarn 2 and later make no node_modules by default, and without that "node" finds no package.
  if (installer === 'yarn') return `export YARN_NODE_LINKER=node-modules && ${install}`;
  // In a workspace's package, npm installs for that package alone, and would miss tools such as tsc that the root lists.
  return install.replace(NPM_INSTALL_OF_NO_PACKAGE, '$& --include-workspace-root');
}
