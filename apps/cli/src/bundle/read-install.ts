import { callsOf } from '@berthage/contracts';
import { nodeInstallerIn } from './scripts';

export const MAY_RUN_ELSEWHERE = /[$`*~]| (--prefix|-C|--dir|--cwd|--directory|--project|--lockfile-dir|--script)\b/;
/** These fetch or set up tools, and leave the project's own files alone. */
const PREPARES =
  /^(corepack (enable|prepare|install)|npm (i|install) .*(-g|--global)|(npm|pnpm|yarn) config|(python3? -m )?pip3? install|echo|export|set|test|\[|\S+ (-v|--version))( [^>]*)?$/;

/** One command of a script, up to the next operator that is outside quotes. */
export const SHELL_COMMAND = /(?:"(?:\\.|[^"\\])*"|'[^']*'|\\[^]|>&|[^;&|()\n])+/g;
/** What comes before a command's program. */
export const SHELL_KEYWORDS = /^\s*(?:(?:if|then|elif|else|fi|[!{}])(?:\s+|$))*/;

/** The calls without which the script fails, in the folder where it begins. */
export function requiredCallsOf(script: string): string[] {
  return (callsOf(script) ?? [])
    .filter(({ isRequired, folder }) => isRequired && folder === '')
    .map(({ words }) => words.join(' '));
}

/** The first call that works on the project, if the install cannot succeed without it. It meets the files as they were uploaded. */
export function firstRequiredCallOf(install: string): string {
  const first = callsOf(install)
    ?.map(({ words }) => words.join(' '))
    .find((call) => !PREPARES.test(call));
  return first !== undefined && requiredCallsOf(install).includes(first) && !MAY_RUN_ELSEWHERE.test(first) ? first : '';
}

/** Whether an install, on any of its branches, takes package.json as it is, with no edit before and no package in its arguments. */
export function installsAsListed(install: string): boolean {
  const first = (install.replace(/^\s*#.*$/gm, '').match(SHELL_COMMAND) ?? [])
    .map((command) => command.replace(SHELL_KEYWORDS, '').trim())
    .find((command) => command !== '' && !PREPARES.test(command));
  if (first === undefined || nodeInstallerIn(first) === undefined) return false;
  return !MAY_RUN_ELSEWHERE.test(first) && !/ (install|i|add)( --?[\w-]+=\S+)* [^-\d>]|\.tgz\b/.test(first);
}
