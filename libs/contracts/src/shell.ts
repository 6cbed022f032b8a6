/** A manifest's command, for `/bin/sh -c`. A plain one replaces its shell, so that signals reach the worker itself. */
export function replacingItsShell(command: string): string {
  const isPlain = /^[\w./-]+(\s[^;&|()\n]*)?$/.test(command) && !/^(exec|exit|\.)\s/.test(command);
  return isPlain ? `exec ${command}` : command;
}
