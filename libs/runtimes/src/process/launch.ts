import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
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
