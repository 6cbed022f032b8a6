import { realpathSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import { parse as parseYaml } from 'yaml';
import { z } from 'zod';
import { foldersAbove, isFile, isFolder, readConfig, readPackage, Texts, TextsByName } from './project-files';

const PnpmWorkspace = z.object({
  packages: Texts,
  patchedDependencies: TextsByName,
  overrides: TextsByName,
});

export interface NodeWorkspace {
  root: string;
  /** Each package's folder, by its name. */
  members: Map<string, string>;
  /** The patches, and the overrides by path, that pnpm's settings name. */
  namedPaths: string[];
}

/** A dependency that comes from the disk, and not from a registry. */
export interface LocalDependency {
  name: string;
  range: string;
  /** A package's folder, or a tarball. */
  path: string;
  isForDevelopment: boolean;
}

/** The workspace above `folder` that has it as one of its packages. */
export function findNodeWorkspace(folder: string): NodeWorkspace | undefined {
  for (const root of foldersAbove(folder)) {
    const pnpm = readConfig(join(root, 'pnpm-workspace.yaml'), parseYaml, PnpmWorkspace);
    const rootPackage = readPackage(root);
    const folders = memberFolders(root, pnpm?.packages ?? rootPackage?.workspaces ?? [], 'package.json');
    if (!folders.includes(folder)) continue;
    const settings = [pnpm, rootPackage?.pnpm].flatMap((one) => one ?? []);
    const namedPaths = settings.flatMap(({ patchedDependencies, overrides }) => [
      ...Object.values(patchedDependencies),
      ...Object.values(overrides).flatMap((range) => pathIn(range) ?? []),
    ]);
    return {
      root,
      members: new Map(folders.map((member) => [readPackage(member)?.name ?? member, member])),
      namedPaths: namedPaths.map((path) => resolve(root, path)),
    };
  }
  return undefined;
}

/** The folders that match a workspace's patterns and hold `file`. */
export function memberFolders(root: string, patterns: readonly string[], file: string): string[] {
  const globs = patterns.map((pattern) => `${pattern.replace(/\/+$/, '')}/${file}`);
  if (globs.length === 0) return [];
  const found = globSync(globs, { cwd: root, ignore: ['**/node_modules/**'], expandDirectories: false });
  return found.sort().map((path) => dirname(join(root, path)));
}

function pathIn(range: string): string | undefined {
  const path = /^(?:file:|link:|portal:|(?:workspace:)?(?=\.\.?(?:\/|$)))(.+)/.exec(range)?.[1];
  return path === undefined || isAbsolute(path) ? undefined : path;
}

export function localDependenciesOf(folder: string, workspace: NodeWorkspace | undefined): LocalDependency[] {
  const own = readPackage(folder);
  if (own === undefined) return [];
  const atRunTime = { ...own.peerDependencies, ...own.optionalDependencies, ...own.dependencies };
  return Object.entries({ ...own.devDependencies, ...atRunTime }).flatMap(([name, range]) => {
    const named = pathIn(range);
    // "workspace:other@*" takes a package under another name. A range with any other protocol is not the workspace's.
    const alias = /^workspace:(@?[^@]+)@/.exec(range)?.[1];
    const member = /^(?!workspace:|catalog:).*[:/]/.test(range) ? undefined : workspace?.members.get(alias ?? name);
    const path = named === undefined ? member : resolve(folder, named);
    if (path === undefined || !(isFolder(path) || isFile(path))) return [];
    return { name, range, path: realpathSync(path), isForDevelopment: !Object.hasOwn(atRunTime, name) };
  });
}

/** The local dependencies of these packages, and theirs in turn. */
export function allLocalDependenciesOf(
  folders: readonly string[],
  workspace: NodeWorkspace | undefined,
): LocalDependency[] {
  const seen = new Set(folders);
  const all: LocalDependency[] = [];
  for (const folder of seen) {
    for (const dependency of localDependenciesOf(folder, workspace)) {
      all.push(dependency);
      seen.add(dependency.path);
    }
  }
  return all;
}
