import { join } from 'node:path';
import { reportExit } from '../exit-report';
import type { ExitReport, Interruption } from '../runtime';
import type { CgroupPaths } from './cgroups/locate';
import { WorkerCgroup } from './cgroups/worker-cgroup';
import type { Enclosure } from './enclosure';
import { MIB, readIfThere, saveJson } from './files';
import type { LimitWatch } from './growth/limit-watch';
import { LogFiles } from './log-files';
import { eldestChildOf, findProcess, signalIfAlive } from './process-table';
import { RecentPeaks } from './recent-peaks';
import { Watchdog } from './watchdog';

/** What the next server needs in order to adopt a worker. */
export interface WorkerFacts {
  projectId: string;
  artifactId: string;
  memoryMib: number;
  /** Its limit while it is grown. */
  grownToMib?: number;
  mayGrow?: boolean;
  cgroup: CgroupPaths | null;
  depth: number;
  /** Null if the server died while it was launching the worker. */
  supervisor: { pid: number; birth: string } | null;
}

export const NEVER_LAUNCHED: WorkerFacts = {
  projectId: 'none',
  artifactId: '',
  memoryMib: 0,
  cgroup: null,
  depth: 1,
  supervisor: null,
};

/** Watches one worker, whether this server started it or adopted it. */
export class WorkerProcess {
  readonly logs: LogFiles;
  readonly enclosure: Enclosure;
  readonly recentPeaks = new RecentPeaks(Date.now());
  exit: ExitReport | undefined;
  workingSetBytes = 0;
  /** Set for a worker under the watchdog that may grow. One in a cgroup is watched by the guard's thread. */
  limitWatch: LimitWatch | undefined;
  private interruption: Interruption | undefined;
  private peakBytes = 0;
  private killAt = Infinity;
  private readonly sentSignals = new Set<NodeJS.Signals>();

  constructor(
    private readonly folder: string,
    readonly facts: WorkerFacts,
  ) {
    this.logs = new LogFiles(folder);
    const ceilingBytes = this.limitMib * MIB;
    this.enclosure = facts.cgroup
      ? new WorkerCgroup(facts.cgroup, ceilingBytes)
      : new Watchdog(facts.supervisor ?? { pid: -1, birth: '' }, ceilingBytes, (workingSetBytes) => {
          this.limitWatch?.observe(workingSetBytes);
          return this.limitWatch?.isFrozen ?? false;
        });
  }

  get limitMib(): number {
    return this.facts.grownToMib ?? this.facts.memoryMib;
  }

  updateFacts(changes: Pick<WorkerFacts, 'grownToMib' | 'mayGrow'>): void {
    saveJson(join(this.folder, 'facts.json'), Object.assign(this.facts, changes));
  }

  /** The process that runs the worker's command. Undefined until it has been started, and after it has ended. */
  mainPid(): number | undefined {
    if (!this.supervisorIsAlive()) return undefined;
    let pid = this.facts.supervisor?.pid;
    for (let generation = 0; generation < this.facts.depth && pid !== undefined; generation++) pid = eldestChildOf(pid);
    return pid;
  }

  stop(graceMs: number): void {
    const pid = graceMs > 0 && this.killAt === Infinity ? this.mainPid() : undefined;
    if (pid !== undefined) {
      this.sentSignals.add('SIGTERM');
      signalIfAlive(pid, 'SIGTERM');
    }
    this.killAt = Math.min(this.killAt, Date.now() + graceMs);
  }

  interrupt(interruption: Interruption): void {
    this.interruption ??= interruption;
    this.stop(0);
  }

  /** It has died or been killed, which `poll` may not have seen yet. */
  isEnding(): boolean {
    return !this.supervisorIsAlive() || this.enclosure.check().breached;
  }

  /** Enforces the limit and the grace. Once nothing of the worker is left, sets `exit` and answers true. */
  poll(): boolean {
    const hasEnded = !this.supervisorIsAlive();
    if (!hasEnded) this.logs.limitSize();
    const { workingSetBytes, breached } = this.enclosure.check();
    this.workingSetBytes = workingSetBytes;
    this.peakBytes = Math.max(this.peakBytes, workingSetBytes);
    this.recentPeaks.add(Date.now(), Math.ceil(workingSetBytes / MIB));
    if (!hasEnded && !breached && Date.now() < this.killAt) return false;

    if (!hasEnded) this.sentSignals.add('SIGKILL');
    // Children that detached would otherwise live on.
    const pids = this.enclosure.pids();
    for (const pid of pids) signalIfAlive(pid, 'SIGKILL');
    if (hasEnded && pids.length === 0) this.exit = this.report();
    return this.exit !== undefined;
  }

  private supervisorIsAlive(): boolean {
    const { supervisor } = this.facts;
    return supervisor !== null && findProcess(supervisor.pid)?.birth === supervisor.birth;
  }

  private report(): ExitReport {
    const status = readIfThere(join(this.folder, 'exit'))?.trim();
    const exitCode = status ? Number(status) : null;
    return reportExit(
      { exitCode, ...this.enclosure.evidence(), interruption: this.interruption, sentSignals: [...this.sentSignals] },
      this.logs.tails(),
      { ceilingMib: this.limitMib, peakMib: Math.ceil(this.peakBytes / MIB) },
    );
  }
}
