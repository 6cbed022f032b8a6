import { isBuiltin } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { type ImportSpecifier, initSync, parse } from 'es-module-lexer';
import { isFile, readPackage, textOf } from './project-files';

export interface Import {
  from: string;
  /** Undefined if the import is by a relative path. */
  packageName: string | undefined;
  /** The file that it means, if that is the project's own. It may not exist. */
  file: string | undefined;
  /** Whether it is loaded whenever the entry is, so that the entry cannot start without it. */
  isEager: boolean;
}

export interface Scan {
  imports: Import[];
  /** False if the code also loads modules by names that it computes, or could not be read. */
  isComplete: boolean;
  /** Whether a `require` was taken for eager. Those are found by their text, which may be in a comment or a branch. */
  hasGuesses: boolean;
}

const SOURCE_FILE = /\.[cm]?[jt]sx?$/;
const REQUIRE = /\brequire\((['"])([^'"\n]+)\1\)/g;
const TOP_LEVEL_REQUIRE = /^(?:(?:const|let|var) [\w${}:, ]+ = )?require\((['"])([^'"\n]+)\1\)/gm;

/** Follows imports from the entries through the project's files, and into the local packages. */
export function scanImports(entries: readonly string[], localPackages: ReadonlyMap<string, string>): Scan {
  const scan: Scan = { imports: [], isComplete: entries.length > 0, hasGuesses: false };
  /** Whether each file was reached eagerly. A file is read again if it later is. */
  const seen = new Map<string, boolean>();
  const queue = entries.map((path) => ({ path, isEager: true }));
  for (const { path: from, isEager } of queue) {
    if (seen.get(from) === true || seen.get(from) === isEager || !SOURCE_FILE.test(from)) continue;
    seen.set(from, isEager);
    for (const { specifier, isStatic, isGuess = false } of specifiersIn(from)) {
      if (specifier === undefined || specifier.startsWith('#')) scan.isComplete = false;
      else if (!isBuiltin(specifier) && !/^(\/|\w+:)/.test(specifier)) {
        const found = { from, ...resolveImport(from, specifier, localPackages), isEager: isEager && isStatic };
        scan.imports.push(found);
        scan.hasGuesses ||= isGuess && found.isEager;
        if (found.file !== undefined) queue.push({ path: found.file, isEager: found.isEager });
      }
    }
  }
  return scan;
}

function specifiersIn(path: string): { specifier: string | undefined; isStatic: boolean; isGuess?: boolean }[] {
  const unknown = [{ specifier: undefined, isStatic: false }];
  const source = textOf(path);
  if (source === undefined) return unknown;
  let imports: readonly ImportSpecifier[], isModule;
  try {
    initSync();
    [imports, , , isModule] = parse(source);
  } catch {
    return unknown;
  }
  // The lexer's `d` is -1 for a statement, -2 for import.meta, and otherwise the place of a call.
  const isTypeOnly = ({ ss }: ImportSpecifier): boolean => /^(im|ex)port\s+type\s/.test(source.slice(ss, ss + 20));
  const required = (pattern: RegExp, isStatic: boolean): ReturnType<typeof specifiersIn> =>
    [...source.matchAll(pattern)].map(([, , specifier]) => ({ specifier, isStatic, isGuess: true }));
  return [
    ...imports
      .filter((one) => one.d !== -2 && !isTypeOnly(one))
      .map(({ n, d }) => ({ specifier: n, isStatic: d === -1 })),
    ...required(REQUIRE, false),
    ...(isModule ? [] : required(TOP_LEVEL_REQUIRE, true)),
  ];
}

function resolveImport(
  from: string,
  specifier: string,
  localPackages: ReadonlyMap<string, string>,
): Pick<Import, 'packageName' | 'file'> {
  if (specifier.startsWith('.')) return { packageName: undefined, file: findSource(resolve(dirname(from), specifier)) };
  const parts = specifier.split('/');
  const packageName = parts.splice(0, specifier.startsWith('@') ? 2 : 1).join('/');
  const folder = localPackages.get(packageName);
  const entry = folder && entryOf(folder, ['.', ...parts].join('/'));
  return { packageName, file: folder && entry && findSource(resolve(folder, entry)) };
}

/** The file that Node or TypeScript takes a path for. If there is none, the path itself. */
export function findSource(path: string): string {
  const endings = ['.js', '.json', '.node', '.ts', '/index.js', '/index.ts'];
  const main = readPackage(path)?.main;
  const candidates = [
    path,
    path.replace(/\.([cm]?)js$/, '.$1ts'),
    ...endings.map((ending) => join(path + ending)),
    ...(main === undefined ? [] : [resolve(path, main)]),
  ];
  return candidates.find(isFile) ?? path;
}

/**
 * The file that an import of a package leads to. Undefined where that depends on a pattern, or on how the package is
 * loaded.
 */
function entryOf(folder: string, subpath: string): string | undefined {
  const { exports, main = 'index.js' } = readPackage(folder) ?? {};
  if (exports === undefined) return subpath === '.' ? main : subpath;
  let target: unknown = exports;
  while (typeof target === 'object' && target !== null) {
    const choices = Object.entries(target);
    target = choices.find(([key]) => [subpath, 'node', 'import', 'default'].includes(key))?.[1];
  }
  return typeof target === 'string' ? target : undefined;
}
