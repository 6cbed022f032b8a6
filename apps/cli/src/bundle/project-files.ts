import { readFileSync, statSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { decodeTextFile } from '@berthage/contracts';
import { z } from 'zod';

export const isFile = (path: string): boolean => statOf(path)?.isFile() ?? false;
export const isFolder = (path: string): boolean => statOf(path)?.isDirectory() ?? false;

function statOf(path: string): ReturnType<typeof statSync> {
  try {
    return statSync(path);
  } catch {
    // The path comes from a user's file, and may be no possible path at all.
    return undefined;
  }
}

export function isWithin(folder: string, path: string): boolean {
  return (path + sep).startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** The folders above a path, from the nearest to the farthest. */
export function foldersAbove(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...foldersAbove(parent)];
}

export function textOf(path: string): string | undefined {
  return isFile(path) ? decodeTextFile(readFileSync(path))?.replace(/\r\n?/g, '\n') : undefined;
}

/** Reads another tool's file. One that is missing or broken is undefined, and is left for that tool to complain of. */
export function readConfig<Config>(
  path: string,
  parse: (text: string) => unknown,
  schema: z.ZodType<Config>,
): Config | undefined {
  const text = textOf(path);
  try {
    return text === undefined ? undefined : schema.parse(parse(text));
  } catch {
    return undefined;
  }
}

export const TextsByName = z.record(z.string(), z.string()).catch({});
export const Texts = z.array(z.string()).catch([]);
const OptionalText = z.string().optional().catch(undefined);

const PackageJson = z.object({
  name: OptionalText,
  version: OptionalText,
  packageManager: OptionalText,
  main: OptionalText,
  exports: z.unknown().optional(),
  private: z.boolean().catch(false),
  workspaces: z.union([z.object({ packages: Texts }).transform(({ packages }) => packages), Texts]),
  scripts: TextsByName,
  dependencies: TextsByName,
  optionalDependencies: TextsByName,
  peerDependencies: TextsByName,
  devDependencies: TextsByName,
  pnpm: z.object({ patchedDependencies: TextsByName, overrides: TextsByName }).optional().catch(undefined),
});
export type PackageJson = z.infer<typeof PackageJson>;

export function readPackage(folder: string): PackageJson | undefined {
  return readConfig(join(folder, 'package.json'), JSON.parse, PackageJson);
}

/** The nearest folder above a file that has a package.json. */
export function packageFolderOf(file: string): string | undefined {
  return foldersAbove(file).find((above) => isFile(join(above, 'package.json')));
}

/** The scripts that a package manager runs by itself when it installs. */
export const LIFECYCLE_SCRIPT = /^((pre|post)?(install|prepare)|prepublish|prepack|pnpm:devPreinstall)$/;

export function lifecycleScriptsOf(folder: string): string[] {
  const scripts = Object.entries(readPackage(folder)?.scripts ?? {});
  return scripts.filter(([name]) => LIFECYCLE_SCRIPT.test(name)).map(([, script]) => script);
}

/** What an agent needs from outside its folder. All paths are absolute. */
export interface Needs {
  /** Packages, which are bundled whole. */
  folders: string[];
  files: string[];
  /** Files that are bundled with other contents. */
  edited: Map<string, string>;
}
