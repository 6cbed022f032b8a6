import { openSync, readFileSync, readSync } from 'node:fs';
import { MIB } from './shared.js';

const MS_PER_CLOCK_TICK = 10;
const { BERTHAGE_CGROUP_DIR: memoryFolder, BERTHAGE_CPU_CGROUP_DIR: cpuFolder } = process.env;

/** Reads the first of these files that the folder has, and keeps it open. */
function reader(folder: string | undefined, ...names: string[]): (() => string) | undefined {
  for (const name of folder === undefined ? [] : names) {
    try {
      const file = openSync(`${folder ?? ''}/${name}`, 'r');
      // Each file has its own buffer, since an interrupt may read one file while another is being read.
      const buffer = Buffer.alloc(8192);
      return () => buffer.toString('latin1', 0, readSync(file, buffer, 0, buffer.length, 0));
    } catch {
      // The file belongs to the other version of cgroups, or this system has none.
    }
  }
  return undefined;
}

const readStat = reader(memoryFolder, 'memory.stat');
const readKills = reader(memoryFolder, 'memory.oom_control', 'memory.events');
const readCpuStat = reader(cpuFolder, 'cpu.stat');
const readLimit = reader(memoryFolder, 'memory.limit_in_bytes', 'memory.max');
const readProcessStat = reader('/proc/self', 'stat');
const readProcessStatus = reader('/proc/self', 'status');

/** The number after the name that begins a line. An interrupt calls this, so it uses no regular expression. */
function figureIn(text: string, name: string): number {
  const at = `\n${text}`.indexOf(`\n${name}`);
  return at === -1 ? 0 : parseInt(text.slice(at + name.length), 10);
}

/** Children and tmpfs count, and page cache does not. With no cgroup, this process's resident size stands in. */
export function workingSetMib(): number {
  if (readStat === undefined) return Math.ceil(process.memoryUsage.rss() / MIB);
  const stat = readStat();
  return Math.ceil((figureIn(stat, 'rss ') + figureIn(stat, 'anon ') + figureIn(stat, 'shmem ')) / MIB);
}

export const hasCgroup = readStat !== undefined;

/** Undefined without a cgroup. */
export function tmpfsBytes(): number | undefined {
  return readStat && figureIn(readStat(), 'shmem ');
}

/** The cgroup's present limit. After a growth, it changes before the server says so. */
export function cgroupLimitMib(): number | undefined {
  return asLimitMib(Number(readLimit?.()));
}

/** For a worker that Berthage did not start: the limit of the container that it runs in, if there is one. */
export function containerLimitMib(): number | undefined {
  return asLimitMib(process.constrainedMemory());
}

/** Undefined for a cgroup with no limit, which shows as "max" or as a huge number. */
function asLimitMib(bytes: number): number | undefined {
  return bytes > 0 && bytes < 2 ** 50 ? Math.floor(bytes / MIB) : undefined;
}

export function cgroupPids(): number[] | undefined {
  try {
    // This file is opened afresh each time, since the kernel does not update the list while it stays open.
    return hasCgroup
      ? readFileSync(`${memoryFolder}/cgroup.procs`, 'latin1')
          .match(/[1-9]\d*/g)
          ?.map(Number)
      : undefined;
  } catch {
    // A sandbox may show only some of a cgroup's files.
    return undefined;
  }
}

/** This process's own memory. Linux can leave out the files that are mapped into it. */
export function residentBytes(): number {
  return residentBytesIn(readProcessStatus?.() ?? '') || process.memoryUsage.rss();
}

export function residentBytesIn(status: string): number {
  return figureIn(status, 'RssAnon:') * 1024;
}

export interface CpuTimes {
  cpuMs: number;
  throttledMs: number;
}

/** Totals since the worker started. The `cpu.stat` of cgroup v1 has the throttling, in nanoseconds, and no usage. */
export function cpuTimes(): CpuTimes {
  const stat = readCpuStat?.() ?? '';
  const [, usageMicros] = /^usage_usec (\d+)/m.exec(stat) ?? [];
  const [, unit, throttled = 0] = /^throttled_(usec|time) (\d+)/m.exec(stat) ?? [];
  return {
    cpuMs: usageMicros === undefined ? processCpuMs() : Number(usageMicros) / 1000,
    throttledMs: Number(throttled) / (unit === 'time' ? 1e6 : 1000),
  };
}

/** The CPU time of this process, and of its children that have ended. */
function processCpuMs(): number {
  const { user, system } = process.cpuUsage();
  const stat = readProcessStat?.() ?? '';
  const [childUser = 0, childSystem = 0] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(14, 16).map(Number);
  return (user + system) / 1000 + (childUser + childSystem) * MS_PER_CLOCK_TICK;
}

/**
 * When the kernel kills a child for memory, the tool that started it sees only a failed command. Recording that would
 * pass the kill off as the tool's own error, so the worker ends instead, as the runtime is about to make it.
 */
export function dieIfAChildWasKilled(): void {
  if (wasAChildKilled()) process.kill(process.pid, 'SIGKILL');
}

export function wasAChildKilled(): boolean {
  return readKills !== undefined && /^oom_kill [1-9]/m.test(readKills());
}
