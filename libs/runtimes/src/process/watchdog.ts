import type { Enclosure, KillEvidence } from './enclosure';
import { listProcesses, type ProcessEntry, workingSetOf } from './process-table';

let table: ProcessEntry[] | undefined;

/** All the watchdogs that look in one turn of the event loop share a scan. */
function currentProcesses(): ProcessEntry[] {
  if (table === undefined) queueMicrotask(() => (table = undefined));
  return (table ??= listProcesses());
}

/** Stands in for a cgroup by polling the process tree. A worker can be over its size for as long as one poll takes. */
export class Watchdog implements Enclosure {
  /** Birth by pid. A child that detaches and loses its parent is still known from an earlier poll. */
  private members = new Map<number, string>();
  private fired = false;

  constructor(
    private readonly supervisor: { pid: number; birth: string },
    private ceilingBytes: number,
    /** Is shown each reading first. While it answers true, the worker is frozen and may still be given more memory. */
    private readonly isWaitingToGrow: (workingSetBytes: number) => boolean,
  ) {}

  pids(): number[] {
    return this.tree().map(({ pid }) => pid);
  }

  check(): { workingSetBytes: number; breached: boolean } {
    const workingSetBytes = this.tree().reduce((bytes, entry) => bytes + workingSetOf(entry), 0);
    this.fired ||= !this.isWaitingToGrow(workingSetBytes) && workingSetBytes > this.ceilingBytes;
    return { workingSetBytes, breached: this.fired };
  }

  setLimit(bytes: number): Promise<void> {
    this.ceilingBytes = bytes;
    return Promise.resolve();
  }

  evidence(): KillEvidence {
    return { kernelKill: 'unknown', watchdogKill: this.fired };
  }

  remove(): void {
    this.members.clear();
  }

  private tree(): ProcessEntry[] {
    const all = currentProcesses();
    const { pid: root, birth } = this.supervisor;
    // The supervisor leads a process group, whose id is not reused while any member lives.
    const groupIsOurs = !all.some((entry) => entry.pid === root && entry.birth !== birth);
    const tree = new Set(
      all.filter(
        (entry) =>
          entry.pid !== root && ((groupIsOurs && entry.group === root) || this.members.get(entry.pid) === entry.birth),
      ),
    );
    for (const { pid } of tree) for (const entry of all) if (entry.parent === pid) tree.add(entry);
    this.members = new Map([...tree].map((entry) => [entry.pid, entry.birth]));
    return [...tree];
  }
}
