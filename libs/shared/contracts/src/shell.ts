/** A manifest's command, for `/bin/sh -c`. A plain one replaces its shell, so that signals reach the worker itself. */
export function replacingItsShell(command: string): string {
  const isPlain = /^[\w./-]+([ \t][^;&|()\n]*)?$/.test(command) && !/^(exec|exit|eval|command|\.)\s/.test(command);
  return isPlain ? `exec ${command}` : command;
}
