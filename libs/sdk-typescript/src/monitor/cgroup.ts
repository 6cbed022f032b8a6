import { openSync, readSync } from 'node:fs';

const MIB = 1024 * 1024;
const folder = process.env.BERTHAGE_CGROUP_DIR;
const buffer = Buffer.alloc(8192);

/** Reads the first of these files that the worker's own cgroup has, and keeps it open. */
function reader(...names: string[]): (() => string) | undefined {
  for (const name of folder === undefined ? [] : names) {
    try {
      const file = openSync(`${folder ?? ''}/${name}`, 'r');
      return () => buffer.toString('latin1', 0, readSync(file, buffer, 0, buffer.length, 0));
    } catch {
      // It belongs to the other version of cgroups.
    }
  }
  return undefined;
}

const readStat = reader('memory.stat');
const readKills = reader('memory.oom_control', 'memory.events');

/** Children and tmpfs count, and page cache does not. With no cgroup, this process's resident size stands in. */
export function workingSetMib(): number {
  if (readStat === undefined) return Math.ceil(process.memoryUsage.rss() / MIB);
  let bytes = 0;
  for (const [, amount] of readStat().matchAll(/^(?:rss|anon|shmem) (\d+)/gm)) bytes += Number(amount);
  return Math.ceil(bytes / MIB);
}

/**
 * When the kernel kills a child for memory, the tool that started it sees only a failed command. Recording that would
 * pass the kill off as the tool's own error, so the worker ends instead, as the runtime is about to make it.
 */
export function dieIfAChildWasKilled(): void {
  if (readKills && /^oom_kill [1-9]/m.test(readKills())) process.kill(process.pid, 'SIGKILL');
}
