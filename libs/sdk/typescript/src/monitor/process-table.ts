import { readdirSync } from 'node:fs';
import { readProcFile } from '../proc-file.js';
import { cgroupPids, hasCgroup, residentBytesIn } from './cgroup.js';

const MAX_COMMAND_LENGTH = 4096;

export interface Descendant {
  pid: number;
  bytes: number;
  /** The mark of the step that started this process or an ancestor of it, or the empty string. */
  mark: string;
}

/** Finds the processes that this one has started, with theirs, and those that have lost their parent. Linux only. */
export class ProcessTable {
  private marks = new Map<number, string>();

  /** `blockingMark` is for a new child that has none, since a blocking call with an `env` of its own passes none on. */
  scan(isOurs: (mark: string) => boolean, blockingMark: string): Descendant[] {
    const pids = cgroupPids() ?? readdirSync('/proc').map(Number).filter(Number.isInteger);
    const statuses = new Map(pids.map((pid) => [pid, readProcFile(pid, 'status')]));
    const marks = new Map<number, string | undefined>([[process.pid, undefined]]);
    const markOf = (pid: number): string | undefined => {
      if (marks.has(pid) || !statuses.has(pid)) return marks.get(pid);
      marks.set(pid, undefined);
      const parent = Number(/^PPid:\s+(\d+)/m.exec(statuses.get(pid) ?? '')?.[1]);
      const inherited = parent === process.pid ? blockingMark : markOf(parent);
      const [, own = ''] = /(?:^|\0)BERTHAGE_STARTED_BY=([^\0]+)/.exec(this.environOf(pid, parent, inherited)) ?? [];
      const mark = this.marks.get(pid) || (isOurs(own) ? own : (inherited ?? this.marks.get(pid)));
      marks.set(pid, mark);
      return mark;
    };
    const found = pids.flatMap((pid) => {
      const mark = markOf(pid);
      return mark === undefined ? [] : { pid, mark, bytes: residentBytesIn(statuses.get(pid) ?? '') };
    });
    this.marks = new Map(found.map(({ pid, mark }) => [pid, mark]));
    // Between its fork and its exec, a child shows all the memory of this process as its own.
    const ownCommand = readProcFile(process.pid, 'cmdline');
    const isUnstarted = (pid: number): boolean =>
      readProcFile(pid, 'cmdline') === ownCommand &&
      readProcFile(pid, 'environ') === readProcFile(process.pid, 'environ');
    return found.filter(({ pid }) => !isUnstarted(pid));
  }

  /** An orphan is adopted by the first process of its namespace, or by a supervisor, which is in the worker's cgroup. */
  private environOf(pid: number, parent: number, inherited: string | undefined): string {
    const mayBeOurs = inherited !== undefined || parent <= 1 || hasCgroup;
    return mayBeOurs && !this.marks.get(pid) ? readProcFile(pid, 'environ') : '';
  }
}

/** A process's command line. A long one is cut between words, because the server could not mask half a secret. */
export function commandOf(pid: number): string {
  const command = Buffer.from(readProcFile(pid, 'cmdline'), 'latin1').toString().replaceAll('\0', ' ').trim();
  if (command.length <= MAX_COMMAND_LENGTH) return command;
  return command.slice(0, Math.max(0, command.lastIndexOf(' ', MAX_COMMAND_LENGTH)));
}
