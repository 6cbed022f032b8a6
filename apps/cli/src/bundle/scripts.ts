import { join } from 'node:path';
import { callsOf, type Start, startOf } from '@berthage/contracts';
import { readPackage } from './project-files';

const ONLY_FETCHES = [
  /^(npm (ci|install|i|prune)|(corepack |npx (-y |--yes )?)?pnpm(@\S+)? (install|i|prune)|yarn( install| workspaces focus)?|(npx (-y )?)?bun install)( -\S+)*$/,
  /^(python3? -m )?pip3? install( -\S+| -r \S+)*$/,
  /^(uv sync|poetry install)( -\S+)*$/,
];

/** Whether an install does nothing but fetch dependencies. Packages' own scripts may still do more. */
export function onlyFetches(install: string): boolean {
  return callsOf(install)?.every(({ words }) => ONLY_FETCHES.some((pattern) => pattern.test(words.join(' ')))) ?? false;
}

/** The package manager with which a script installs Node packages. */
export function nodeInstallerIn(script: string): string | undefined {
  const installs =
    /\b(npm|pnpm|yarn|bun)(?:@\S+)?(?: [^&;|\n]*?)? (?:ci|install|i|focus)(?![\w-])|\b(yarn)(?= *(?:$|--|[&;]))/gm;
  // The last, since npm may first be used to fetch another.
  const last = [...script.matchAll(installs)].at(-1);
  return last?.[1] ?? last?.[2];
}

/** The name of the package.json script that a call such as `npm start` runs. */
export function packageScriptIn(words: readonly string[]): string | undefined {
  const call = words.filter((word) => !/^(-s|--silent)$/.test(word)).join(' ');
  return /^(?:npm|pnpm|yarn) (?:run (?=[^-])|(?=start))(\S+)(?: -- .*)?$/.exec(call)?.[1];
}

/** What a command starts, seen through `npm start` and the like. Its paths are relative to `folder`. */
export function realStartOf(command: string, folder: string, depth = 0): Start | undefined {
  const start = startOf(command);
  const name = start && packageScriptIn(start.words);
  if (start === undefined || name === undefined || depth > 5) return start;
  const scripts = readPackage(join(folder, start.folder))?.scripts ?? {};
  const script = scripts[`pre${name}`] ?? scripts[name];
  if (script === undefined) return start;
  return realStartOf(start.folder === '' ? script : `cd '${start.folder}' && ${script}`, folder, depth + 1);
}
