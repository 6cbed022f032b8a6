import { join, resolve } from 'node:path';
import type { Manifest } from '@berthage/contracts';
import { allLocalDependenciesOf, findNodeWorkspace, type NodeWorkspace } from './node-workspace';
import { isFile, isFolder, LIFECYCLE_SCRIPT, readPackage, textOf } from './project-files';
import { findSource, type Scan, scanImports } from './scan-imports';
import { nodeInstallerIn, realStartOf } from './scripts';

export const LOCKFILES = [
  'package-lock.json',
  'npm-shrinkwrap.json',
  'pnpm-lock.yaml',
  'yarn.lock',
  'bun.lock',
  'bun.lockb',
];
const COMPILER = /\b(tsc|tsgo|tsx|ts-node|tsup|tsdown)\b/;

export type PackageManager = 'npm' | 'pnpm' | 'yarn' | 'modern yarn' | 'bun';

/** A Node agent, as far as it can be read without running it. */
export class NodeProject {
  readonly workspace: NodeWorkspace | undefined;
  /** The folder that has the lockfile: the workspace's root, or else the agent's own. */
  readonly root: string;
  /** The package manager that the author uses, as the files in `root` show. */
  readonly manager: PackageManager;
  /** The program with which `install` installs Node packages. */
  readonly installer: string | undefined;
  /** Whether `install` or `command` runs a tool that reads tsconfig.json. */
  readonly compiles: boolean;
  /** The folders of the packages that the agent can import from the disk, by name. */
  readonly localPackages: Map<string, string>;
  /** What the command's script imports. */
  readonly scan: Scan;

  constructor(
    readonly folder: string,
    readonly manifest: Manifest,
  ) {
    const { command, install } = manifest;
    const isInstalledAlone =
      manifest.bundle === undefined && install !== undefined && LOCKFILES.some((name) => isFile(join(folder, name)));
    this.workspace = isInstalledAlone ? undefined : findNodeWorkspace(folder);
    this.root = this.workspace?.root ?? folder;
    this.manager = managerOf(this.root);
    this.installer = nodeInstallerIn(install ?? '');
    this.compiles = COMPILER.test(scriptsRunBy(manifest, folder).join('\n'));

    const listed = allLocalDependenciesOf([folder], this.workspace).filter(({ path }) => isFolder(path));
    this.localPackages = new Map(this.workspace?.members);
    for (const { name, path } of listed) this.localPackages.set(name, path);

    const script = realStartOf(command, folder)?.script;
    this.scan = scanImports(script === undefined ? [] : [findSource(resolve(folder, script))], this.localPackages);
  }
}

function scriptsRunBy({ command, install }: Manifest, folder: string): string[] {
  const own = install === undefined ? [command] : [command, install];
  const isRun = (name: string): boolean =>
    own.some((script) => script.includes(name)) || (install !== undefined && LIFECYCLE_SCRIPT.test(name));
  const scripts = Object.entries(readPackage(folder)?.scripts ?? {});
  return [...own, ...scripts.filter(([name]) => isRun(name)).map(([, script]) => script)];
}

function managerOf(root: string): PackageManager {
  const has = (name: string): boolean => isFile(join(root, name));
  if (has('pnpm-lock.yaml') || has('pnpm-workspace.yaml')) return 'pnpm';
  if (has('yarn.lock')) return textOf(join(root, 'yarn.lock'))?.includes('__metadata:') ? 'modern yarn' : 'yarn';
  return has('bun.lock') || has('bun.lockb') ? 'bun' : 'npm';
}
