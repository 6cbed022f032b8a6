import { dirname, join } from 'node:path';
import { callsOf, type Start, startOf } from '@berthage/contracts';
import { readPackage, textOf } from './project-files';

const CI_NAMES = 'ci|clean-install|ic|install-clean|isntall-clean';
/** Every name that npm accepts for `ci` and for `install`. */
export const NPM_INSTALL_NAMES = `${CI_NAMES}|install|add|i|in|ins|inst|insta|instal|isnt|isnta|isntal|isntall`;
/** A call of `npm ci`, or of the command that also runs the tests, by any name. */
export const NPM_CI = new RegExp(`^npm( -\\S+)* (${CI_NAMES}|cit|sit|install-ci-test|clean-install-test)( |$)`);
const NODE_INSTALL = new RegExp(
  `\\b(npm|pnpm|yarn|bun)(?:@\\S+)?(?: [^&;|\\n]*?)? (?:${NPM_INSTALL_NAMES}|focus)(?![\\w-])|\\b(yarn)(?= *(?:$|--|[&;|]))`,
  'gm',
);

const ONLY_FETCHES = [
  new RegExp(`^npm( -\\S+)* (${NPM_INSTALL_NAMES}|prune)( -\\S+)*$`),
  /^((corepack |npx (-y |--yes )?)?pnpm(@\S+)? (install|i|prune)|yarn( install| workspaces focus)?|(npx (-y )?)?bun install)( -\S+)*$/,
  /^(python3? -m )?pip3? install( -\S+| -r \S+)*$/,
  /^(uv sync|poetry install)( -\S+)*$/,
];

/** Whether an install does nothing but fetch dependencies. Packages' own scripts may still do more. */
export function onlyFetches(install: string): boolean {
  return callsOf(install)?.every(({ words }) => ONLY_FETCHES.some((pattern) => pattern.test(words.join(' ')))) ?? false;
}

/** The package manager with which a script installs Node packages. */
export function nodeInstallerIn(script: string): string | undefined {
  // The last one counts, since npm may first be used to fetch another package manager.
  const last = [...script.matchAll(NODE_INSTALL)].at(-1);
  return last?.[1] ?? last?.[2];
}

/** The name of the package.json script that a call such as `npm start` runs. */
export function packageScriptIn(words: readonly string[]): string | undefined {
  const call = words.filter((word) => !/^(-s|--silent)$/.test(word)).join(' ');
  return /^(?:npm|pnpm|yarn) (?:run (?=[^-])|(?=start))(\S+)(?: -- .*)?$/.exec(call)?.[1];
}

/** What a command starts, seen through `npm start`, a shell script and the like. Its paths are relative to `folder`. */
export function realStartOf(command: string, folder: string, depth = 0): Start | undefined {
  const start = startOf(command);
  if (start === undefined || depth > 5) return start;
  const script = packageScriptRunBy(start, folder) ?? shellScriptRunBy(start, folder);
  if (script === undefined) return start;
  const inner = realStartOf(start.folder === '' ? script : `cd '${start.folder}' && ${script}`, folder, depth + 1);
  return inner ? { ...inner, files: [...start.files, ...inner.files] } : start;
}

function packageScriptRunBy(start: Start, folder: string): string | undefined {
  const name = packageScriptIn(start.words);
  if (name === undefined) return undefined;
  const scripts = readPackage(join(folder, start.folder))?.scripts ?? {};
  return scripts[`pre${name}`] ?? scripts[name];
}

/** The text of the shell script that is started, without the lines that only print. */
function shellScriptRunBy({ words, program, script, files, folder: from }: Start, folder: string): string | undefined {
  const isGivenToShell = /(^|\/)(ba)?sh$/.test(words[0] ?? '');
  const name = isGivenToShell ? script : program === undefined ? files[0] : undefined;
  const text = name === undefined ? undefined : textOf(join(folder, name));
  if (name === undefined || text === undefined) return undefined;
  if (!isGivenToShell && !/^#!.*\b(ba|da|z)?sh\b/.test(text)) return undefined;
  const ownFolder = dirname(name.slice(from.length));
  return text
    .replace(/^[ \t]*(#.*|echo [^;&|<>`(\\\n]*)$/gm, '')
    .replace(
      /^[ \t]*cd "?\$\(dirname "?\$0"?\)"?(\/[\w./-]*)?"?/m,
      (_, rest = '') => `cd '${ownFolder}${rest as string}'`,
    )
    .trim();
}
