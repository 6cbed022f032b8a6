import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { counterIn, readIfThere } from './files';

const IS_LINUX = process.platform === 'linux';

export interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  /** Tells the process from a later one that is given the same pid. */
  birth: string;
  /** Known only where `ps` is the source. */
  residentBytes?: number;
}

function fromProc(pid: number): ProcessEntry[] {
  const fields = readIfThere(`/proc/${pid}/stat`)
    ?.replace(/^.*\) /s, '')
    .split(' ');
  // A zombie with threads left (field 20 counts them) is still being torn down.
  if (fields === undefined || (fields[0] === 'Z' && fields[17] === '1')) return [];
  return [{ pid, parent: Number(fields[1]), group: Number(fields[2]), birth: fields[19] ?? '' }];
}

function fromPs(): ProcessEntry[] {
  const lines = execFileSync('ps', ['-axo', 'pid=,ppid=,pgid=,rss=,state=,lstart='], { encoding: 'utf8' })
    .trim()
    .split('\n');
  return lines.flatMap((line) => {
    const [pid, parent, group, residentKib, state, ...birth] = line.trim().split(/\s+/);
    if (state?.startsWith('Z')) return [];
    return {
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      birth: birth.join(' '),
      residentBytes: Number(residentKib) * 1024,
    };
  });
}

export function listProcesses(): ProcessEntry[] {
  return IS_LINUX
    ? readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? fromProc(Number(name)) : []))
    : fromPs();
}

/** Reading the whole table takes tens of milliseconds on a busy host, so it is done only where the kernel lists no children. */
export function eldestChildOf(pid: number): number | undefined {
  const listed = readIfThere(`/proc/${pid}/task/${pid}/children`);
  const children =
    listed === undefined
      ? listProcesses().filter(({ parent }) => parent === pid)
      : (listed.match(/\d+/g) ?? []).flatMap((child) => fromProc(Number(child)));
  return children.sort((a, b) => a.birth.localeCompare(b.birth, 'en', { numeric: true }))[0]?.pid;
}

export function findProcess(pid: number): ProcessEntry | undefined {
  return IS_LINUX ? fromProc(pid)[0] : fromPs().find((entry) => entry.pid === pid);
}

/** On Linux, without the pages that are backed by files and can be reclaimed. */
export function workingSetOf({ pid, residentBytes }: ProcessEntry): number {
  if (residentBytes !== undefined) return residentBytes;
  const status = readIfThere(`/proc/${pid}/status`);
  return (counterIn(status, 'RssAnon') + counterIn(status, 'RssShmem')) * 1024;
}

export function signalIfAlive(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has ended by itself.
  }
}
