import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { replacingItsShell } from '@berthage/contracts';
import { USE_INSTALLED } from '../install-script';
import type { LogFiles } from './log-files';

// The supervisor outlives the server and writes down how the worker ended. The worker joins its cgroups before any of
// its own code runs; the supervisor stays outside them, so a kill for memory never takes it too.
const SUPERVISOR = `
  exit_file=$1; shift
  (
    exec 2>&3 3>&-
    until [ "$1" = -- ]; do echo 0 > "$1/cgroup.procs" || exit 125; shift; done
    shift; exec "$@"
  )
  echo $? > "$exit_file"`;

const SECRET_PREFIX = 'BERTHAGE_SECRET_';

export interface Launch {
  command: readonly string[];
  cwd: string;
  env: Record<string, string>;
  cgroupFolders: readonly string[];
  exitFile: string;
  logs: LogFiles;
}

export async function launchSupervisor({
  command,
  cwd,
  env,
  cgroupFolders,
  exitFile,
  logs,
}: Launch): Promise<ChildProcess> {
  const [stdout, stderr] = [logs.openForWorker('stdout'), logs.openForWorker('stderr')];
  try {
    const args = ['-c', SUPERVISOR, 'berthage-worker', exitFile, ...cgroupFolders, '--', ...command];
    const supervisor = spawn('/bin/sh', args, {
      cwd,
      env,
      detached: true,
      stdio: ['ignore', stdout, 'ignore', stderr],
    });
    await once(supervisor, 'spawn');
    supervisor.unref();
    return supervisor;
  } finally {
    closeSync(stdout);
    closeSync(stderr);
  }
}

/** A secret named LD_PRELOAD must not act on the supervisor, which may be root. `inShell` gives each its name back. */
export function disguised(secrets: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(secrets).map(([name, value]) => [SECRET_PREFIX + name, value]));
}

/** This shell runs as the tenant, so it is here that the tenant's variables and programs come into effect. */
export function inShell(command: string, secretNames: readonly string[]): string[] {
  const unusable = secretNames.find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (unusable !== undefined) throw new Error(`${JSON.stringify(unusable)} cannot be the name of a variable`);
  const exports = secretNames.map(
    (name) => `export ${name}="$${SECRET_PREFIX}${name}"; unset ${SECRET_PREFIX}${name}; `,
  );
  const ownPath = 'export PATH="$BERTHAGE_OWN_PATH:$PATH"; unset BERTHAGE_OWN_PATH; ';
  return ['/bin/sh', '-c', `${ownPath}${USE_INSTALLED}\n${exports.join('')}${replacingItsShell(command)}`];
}
