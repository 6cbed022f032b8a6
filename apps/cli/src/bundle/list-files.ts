import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { MANIFEST_FILE } from '@berthage/contracts';
import ignore, { type Ignore } from 'ignore';
import { Failure } from '../failure';
import { isFolder } from './project-files';
import { readTextFile } from '../text-file';

const IGNORE_FILES = ['.gitignore', '.berthageignore'];
/** Left out whatever the ignore files say. The links in node_modules/.bin would not work as copies. */
const NEVER = /(^|\/)(\.git|\.env|\.env\.[^/]*|[^/]*\.env|node_modules\/\.bin|__pycache__)$/i;

export interface BundleFile {
  /** The file's path in the bundle. */
  name: string;
  source: string;
  bytes: number;
  isExecutable: boolean;
  /** What is packed in place of the source's bytes, for a file that the CLI writes or edits. */
  contents?: Buffer;
}

/** Why a path is not bundled. */
export type Exclusion =
  | { kind: 'always' | 'virtual environment'; path: string }
  /** `path` is the file, or the folder above it, that the pattern matches. */
  | { kind: 'ignored'; path: string; pattern: string; ignoreFile: string };

interface ListOptions {
  useIgnoreFiles?: boolean;
  leavesOut?: RegExp;
  /** The top of the bundle, if that is above the folder. Names are relative to it, and links may lead anywhere in it. */
  top?: string;
  /** Leaves out the links in node_modules, through which a package manager reaches the rest of a workspace. */
  skipsLinkedPackages?: boolean;
}

interface Rules {
  folder: string;
  patterns: Ignore;
}

/** The files of a project, in a fixed order. A link is followed if it stays inside the folder. */
export function listFiles(folder: string, options: ListOptions = {}): BundleFile[] {
  const { useIgnoreFiles = true, leavesOut = NEVER, top = folder, skipsLinkedPackages = false } = options;
  const [start, root] = [realpathSync(folder), realpathSync(top)];

  const walk = (path: string, inherited: readonly Rules[], ancestors: readonly string[]): BundleFile[] => {
    const rules = useIgnoreFiles ? [...inherited, rulesIn(path)] : [];
    return readdirSync(path)
      .sort()
      .flatMap((entry) => {
        const source = join(path, entry);
        const name = posix(relative(root, source));
        const stats = statSync(source, { throwIfNoEntry: false });
        if (
          NEVER.test(name) ||
          leavesOut.test(name) ||
          (name !== MANIFEST_FILE && ruleAgainst(source, stats?.isDirectory() ?? false, rules))
        )
          return [];
        // A virtual environment works only on the machine that made it.
        if (stats?.isDirectory() && existsSync(join(source, 'pyvenv.cfg'))) return [];

        const real = stats && realpathSync(source);
        if (skipsLinkedPackages && real !== source && /(^|\/)node_modules(\/|$)/.test(name)) return [];
        if (stats === undefined || real === undefined || !real.startsWith(root + sep) || ancestors.includes(real)) {
          throw new Failure(
            `${name} is a link that leads out of the folder, nowhere, or in a circle. Replace it with a copy, or list it in .berthageignore.`,
          );
        }
        if (
          real !== source &&
          posix(relative(root, real))
            .split('/')
            .some((part) => NEVER.test(part))
        )
          return [];
        if (stats.isDirectory()) return walk(source, rules, [...ancestors, real]);
        return stats.isFile() ? { name, source, bytes: stats.size, isExecutable: (stats.mode & 0o100) !== 0 } : [];
      });
  };
  return walk(start, useIgnoreFiles ? rulesAbove(start) : [], [start]);
}

/** What keeps `listFiles(folder)` from listing a path beneath it, whether or not that path exists. */
export function exclusionOf(folder: string, file: string): Exclusion | undefined {
  const rules = rulesAbove(folder);
  let path = folder;
  for (const part of relative(folder, file).split(sep)) {
    rules.push(rulesIn(path));
    path = join(path, part);
    if (NEVER.test(posix(relative(folder, path)))) return { kind: 'always', path };
    if (existsSync(join(path, 'pyvenv.cfg'))) return { kind: 'virtual environment', path };
    const rule = ruleAgainst(path, path !== file || isFolder(file), rules);
    if (rule) return { kind: 'ignored', path, ...rule };
  }
  return undefined;
}

export function posix(path: string): string {
  return path.split(sep).join('/');
}

function rulesIn(folder: string): Rules {
  const patterns = ignore({ ignoreCase: false, allowRelativePaths: true });
  for (const path of IGNORE_FILES.map((name) => join(folder, name)).filter(existsSync))
    for (const pattern of readTextFile(path).split(/\r\n?|\n/)) patterns.add({ pattern, mark: path });
  return { folder, patterns };
}

/** In a repository the ignore files further up apply too, except one that ignores the folder itself, as for a build's output. */
function rulesAbove(root: string): Rules[] {
  const above: Rules[] = [];
  for (let folder = root; !existsSync(join(folder, '.git')); above.unshift(rulesIn(folder))) {
    if (folder === dirname(folder)) return [];
    folder = dirname(folder);
  }
  return above.filter((rules) => !ruleAgainst(root, true, [rules]));
}

/** Finds the rule that ignores a path. Of the ignore files that match it, the nearest decides. */
function ruleAgainst(
  path: string,
  isDirectory: boolean,
  rules: readonly Rules[],
): { pattern: string; ignoreFile: string } | undefined {
  for (const { folder, patterns } of rules.toReversed()) {
    const { ignored, unignored, rule } = patterns.test(posix(relative(folder, path)) + (isDirectory ? '/' : ''));
    if (ignored) return { pattern: rule?.pattern ?? '', ignoreFile: rule?.mark ?? '' };
    if (unignored) break;
  }
  return undefined;
}
