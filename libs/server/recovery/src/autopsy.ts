import type { Autopsy, MemoryReport } from '@berthage/contracts';
import { attemptToken, type InterruptedRun } from '@berthage/runs';

/**
 * A report that is older than this at the exit is no evidence. A worker that is short of memory reports each second,
 * but a cluster can take several more to tell of its exit.
 */
const STALE_AFTER_MS = 15_000;
const RUNS_IN_TIMELINE = 8;

export type StoredReport = MemoryReport & { at: Date };
export type HeldRun = Pick<InterruptedRun, 'id' | 'attempt' | 'maxOpenSteps' | 'openSteps'>;

/** What a report says of one run that the worker really held. */
export interface MeasuredRun extends Omit<MemoryReport['runs'][number], 'token'> {
  run: HeldRun;
  /** The run's memory at each moment of the timeline. Undefined for a run that is too light to be listed there. */
  history: number[] | undefined;
  processes: MemoryReport['processes'];
}

export function isStale(report: StoredReport, exitedAt: Date): boolean {
  return exitedAt.getTime() - report.at.getTime() > STALE_AFTER_MS;
}

/**
 * The held runs that the report has figures for, largest first. A tenant's code writes the report, so it may name any
 * run, in any order and more than once.
 */
export function measuredRuns(report: MemoryReport, held: readonly HeldRun[]): MeasuredRun[] {
  return held
    .flatMap((run) => {
      const token = attemptToken({ runId: run.id, attempt: run.attempt });
      const at = report.runs.findIndex((entry) => entry.token === token);
      const entry = report.runs[at];
      if (entry === undefined) return [];
      const isListed = report.timeline.some(({ runsMib }) => at < runsMib.length);
      const history = isListed ? report.timeline.map(({ runsMib }) => runsMib[at] ?? 0) : undefined;
      return { ...entry, run, history, processes: report.processes.filter((process) => process.token === token) };
    })
    .sort(largestFirst);
}

export function autopsyOf(
  report: StoredReport,
  runs: readonly MeasuredRun[],
  findings: Pick<Autopsy, 'limitMib' | 'leakMibPerRun' | 'refusedRequest'>,
): Autopsy {
  const { memoryMib, heapMib, buffersMib, childrenMib, tmpfsMib } = report;
  const named = [heapMib, buffersMib, childrenMib, tmpfsMib].filter((mib) => mib !== null);
  const firstUnlisted = runs.findIndex(({ history }) => history === undefined);
  const charted = runs.slice(0, Math.min(RUNS_IN_TIMELINE, firstUnlisted === -1 ? runs.length : firstUnlisted));
  const sites = findings.leakMibPerRun === null ? report.sites : report.leakSites;
  return {
    memoryMib,
    heapMib,
    buffersMib,
    childrenMib,
    tmpfsMib,
    otherMib: named.length === 0 ? null : Math.max(0, memoryMib - named.reduce((sum, mib) => sum + mib)),
    runs: runs.map(({ run, step, openSteps, memoryMib }) => ({
      runId: run.id,
      stepId: step && String(step.index),
      stepName: step && step.name,
      openSteps,
      memoryMib,
    })),
    sites: sites.toSorted(largestFirst),
    processes: report.processes.map(({ command, memoryMib }) => ({ command, memoryMib })).sort(largestFirst),
    timeline: report.timeline
      .map(({ agoMs, memoryMib }, at) => ({
        at: new Date(report.at.getTime() - agoMs).toISOString(),
        memoryMib,
        runsMib: charted.map(({ history }) => history?.[at] ?? 0),
      }))
      .sort((a, b) => Date.parse(a.at) - Date.parse(b.at)),
    ...findings,
  };
}

function largestFirst(a: { memoryMib: number }, b: { memoryMib: number }): number {
  return b.memoryMib - a.memoryMib;
}
