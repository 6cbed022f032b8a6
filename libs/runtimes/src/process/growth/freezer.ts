import { type ChildProcess, spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import type { CgroupPaths } from '../cgroups/locate';
import { signalIfAlive } from '../process-table';

// The shell keeps the last line that it was sent. Its input ends only when the controller does.
const THAW_IF_ABANDONED = 'while read -r line; do thaw=$line; done; [ -n "$thaw" ] && sleep "$0" && eval "$thaw"';

/** A worker's processes, and the cgroup that holds them if there is one. */
export interface Freezable {
  cgroup: CgroupPaths | null;
  pids(): number[];
}

/** Pauses workers. If the controller dies meanwhile and no other takes over, a shell that outlives it thaws them. */
export class Freezer {
  private readonly thawCommands = new Map<Freezable, string>();
  private readonly shell: ChildProcess;

  constructor(readonly maxFreezeMs: number) {
    this.shell = spawn('/bin/sh', ['-c', THAW_IF_ABANDONED, String(maxFreezeMs / 1000)], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.shell.on('error', () => undefined).unref();
    (this.shell.stdin as Socket).on('error', () => undefined).unref();
  }

  freeze(worker: Freezable): void {
    const control = controlOf(worker);
    const command = control
      ? `echo ${control.thawed} > '${control.file.replaceAll("'", `'\\''`)}'`
      : `kill -CONT ${worker.pids().join(' ')}`;
    this.thawCommands.set(worker, command);
    this.tellShell();
    setFrozen(worker, true);
  }

  /** Harmless for a worker that is running, so it also serves for one that an earlier controller may have frozen. */
  thaw(worker: Freezable): void {
    setFrozen(worker, false);
    if (this.thawCommands.delete(worker)) this.tellShell();
  }

  close(): void {
    for (const worker of this.thawCommands.keys()) this.thaw(worker);
    this.shell.stdin?.end();
  }

  private tellShell(): void {
    this.shell.stdin?.write(`${[...this.thawCommands.values()].join('; ')}\n`);
  }
}

function controlOf({ cgroup }: Freezable): { file: string; frozen: string; thawed: string } | undefined {
  if (cgroup?.version === 2) return { file: join(cgroup.folders.memory, 'cgroup.freeze'), frozen: '1', thawed: '0' };
  const folder = cgroup?.folders.freezer;
  return folder === undefined ? undefined : { file: join(folder, 'freezer.state'), frozen: 'FROZEN', thawed: 'THAWED' };
}

function setFrozen(worker: Freezable, isFrozen: boolean): void {
  const control = controlOf(worker);
  if (control === undefined) {
    for (const pid of worker.pids()) signalIfAlive(pid, isFrozen ? 'SIGSTOP' : 'SIGCONT');
    return;
  }
  try {
    writeFileSync(control.file, isFrozen ? control.frozen : control.thawed);
  } catch {
    // The worker has ended, and its cgroup has been removed.
  }
}
