/** A manifest's command, for `/bin/sh -c`. A plain one replaces its shell, so that signals reach the worker itself. */
export function replacingItsShell(command: string): string {
  const isPlain = /^[\w./-]+([ \t][^;&|()\n]*)?$/.test(command) && !/^(exec|exit|eval|command|\.)\s/.test(command);
  return isPlain ? `exec ${command}` : command;
}

/** Puts the programs of the current folder's packages on the PATH, as a runtime does for the top of a bundle. */
export const USE_LOCAL_PROGRAMS = 'export PATH="$PWD/node_modules/.bin:$PATH"';
