import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { MANIFEST_FILE } from '@berthage/contracts';
import ignore, { type Ignore } from 'ignore';
import { Failure } from '../failure';
import { readTextFile } from '../text-file';

const IGNORE_FILES = ['.gitignore', '.berthageignore'];
/** Left out whatever the ignore files say. The links in node_modules/.bin would not work as copies. */
const NEVER = /(^|\/)(\.git|\.env|\.env\.[^/]*|[^/]*\.env|node_modules\/\.bin|__pycache__)$/i;

export interface BundleFile {
  /** Its path in the bundle. */
  name: string;
  source: string;
  bytes: number;
  isExecutable: boolean;
}

interface Rules {
  folder: string;
  patterns: Ignore;
}

/** The files of a project, in a fixed order. A link is followed if it stays inside the folder. */
export function listFiles(folder: string, { useIgnoreFiles = true, leavesOut = NEVER } = {}): BundleFile[] {
  const root = realpathSync(folder);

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
          (name !== MANIFEST_FILE && isIgnored(source, stats?.isDirectory() ?? false, rules))
        )
          return [];
        // A virtual environment works only on the machine that made it.
        if (stats?.isDirectory() && existsSync(join(source, 'pyvenv.cfg'))) return [];

        const real = stats && realpathSync(source);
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
  return walk(root, useIgnoreFiles ? rulesAbove(root) : [], [root]);
}

function posix(path: string): string {
  return path.split(sep).join('/');
}

function rulesIn(folder: string): Rules {
  const patterns = ignore({ ignoreCase: false, allowRelativePaths: true });
  for (const path of IGNORE_FILES.map((name) => join(folder, name)).filter(existsSync))
    patterns.add(readTextFile(path).split(/\r\n?|\n/));
  return { folder, patterns };
}

/** In a repository the ignore files further up apply too, except one that ignores the folder itself, as for a build's output. */
function rulesAbove(root: string): Rules[] {
  const above: Rules[] = [];
  for (let folder = root; !existsSync(join(folder, '.git')); above.unshift(rulesIn(folder))) {
    if (folder === dirname(folder)) return [];
    folder = dirname(folder);
  }
  return above.filter((rules) => !isIgnored(root, true, [rules]));
}

/** The nearest ignore file that has a say decides. */
function isIgnored(path: string, isFolder: boolean, rules: readonly Rules[]): boolean {
  for (const { folder, patterns } of rules.toReversed()) {
    const { ignored, unignored } = patterns.test(posix(relative(folder, path)) + (isFolder ? '/' : ''));
    if (ignored || unignored) return ignored;
  }
  return false;
}
