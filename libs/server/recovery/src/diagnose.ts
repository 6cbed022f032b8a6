import type { Autopsy, MemoryCause, MemoryReport, WorkerExit } from '@berthage/contracts';
import { attemptToken } from '@berthage/runs';
import { autopsyOf, type HeldRun, isStale, type MeasuredRun, measuredRuns, type StoredReport } from './autopsy';
import { detectLeak, riseRate } from './detect-leak';
import { isOutOfMemory } from './judge-exit';

/** All that is known of a worker's end. */
export interface KillEvidence {
  exit: Pick<WorkerExit, 'verdict' | 'signal'>;
  exitedAt: Date;
  /** The worker's memory limit. Null for a worker that Berthage does not run. */
  limitMib: number | null;
  largestSizeMib: number;
  /** Whether the worker's SDK measures each run, which it announces as the feature `memory`. */
  isMeasured: boolean;
  /** Whether the worker had been given other runs before those that it held at its end. */
  hadEarlierRuns: boolean;
  runs: readonly HeldRun[];
  report: StoredReport | null;
}

export interface Diagnosis {
  cause: MemoryCause;
  autopsy: Autopsy | null;
  /** The runs to try alone at once, largest first. This is an estimate, so it never decides who is charged. */
  hogs: string[];
  /** Earlier runs had left much memory on the worker, so even a lone run might have fitted on a fresh one. */
  hadLeftovers?: boolean;
  /** The most that each run held, where that was measured. */
  ownMemoryMib: Record<string, number>;
}

type Finding = Pick<Diagnosis, 'cause' | 'hogs'>;

const UNKNOWN: Finding = { cause: 'unknown', hogs: [] };

/** Why a worker ran out of memory. Null if it ended for another reason. */
export function diagnose(kill: KillEvidence): Diagnosis | null {
  if (!isOutOfMemory(kill.exit.verdict)) return null;
  const { report } = kill;
  if (report === null || isStale(report, kill.exitedAt) || !showsTheKill(kill, report))
    return { ...deduce(kill), autopsy: null, ownMemoryMib: {} };

  const runs = measuredRuns(report, kill.runs);
  const { refusal } = report;
  const refusedRequest = refusal && {
    message: refusal.message,
    memoryMib: refusal.memoryMib,
    fitsNoSize: (refusal.memoryMib ?? 0) > Math.max(kill.largestSizeMib, kill.limitMib ?? 0),
  };
  // A plain MemoryError does not say how much was asked for, so such a request is taken to have been too large.
  const isOneRequest = refusal !== null && (refusal.memoryMib ?? Infinity) > (kill.limitMib ?? report.memoryMib);
  const hadLeftovers = !isOneRequest && kill.hadEarlierRuns && leftoverMib(report, runs) >= 0.3 * roomOf(kill, report);
  const leakMibPerRun = hadLeftovers ? leakThatFilled(report, runs) : null;
  const finding: Finding = isOneRequest
    ? blameRequest(kill, report)
    : leakMibPerRun === null
      ? blameRuns(kill, report, runs)
      : { cause: 'leak', hogs: [] };
  return {
    ...finding,
    hadLeftovers,
    autopsy: autopsyOf(report, runs, { limitMib: kill.limitMib, leakMibPerRun, refusedRequest }),
    ownMemoryMib: Object.fromEntries(
      runs.map(({ run, memoryMib, history = [] }) => [run.id, Math.max(memoryMib, ...history)]),
    ),
  };
}

/**
 * One call can take all of a worker's memory before a report gets out. The report before it then shows a calm worker,
 * and whoever held the most at that time may have had nothing to do with the kill.
 */
function showsTheKill({ limitMib, runs, exit }: KillEvidence, report: MemoryReport): boolean {
  if (limitMib === null || report.refusal !== null) return true;
  // V8 aborts at its heap limit, which is well below the worker's.
  const isHeapAbort = exit.signal === 'SIGABRT' || exit.signal === 'SIGTRAP';
  if (report.memoryMib >= limitMib * (runs.length <= 1 || isHeapAbort ? 0.5 : 0.8)) return true;
  const lastSecond = report.timeline.filter(({ agoMs }) => agoMs <= 1000).map(({ memoryMib }) => memoryMib);
  return report.memoryMib - Math.min(...lastSecond) >= limitMib / 10;
}

/**
 * The cause, if no report shows the kill. An SDK that measures would have reported a worker that was filling up slowly,
 * so the memory went quickly.
 */
function deduce({ runs, hadEarlierRuns, isMeasured }: KillEvidence): Finding {
  const [run, neighbour] = runs;
  if (run === undefined) return hadEarlierRuns ? UNKNOWN : { cause: 'startup', hogs: [] };
  const isNarrow = run.openSteps.length <= 1 || run.maxOpenSteps === 1;
  return isMeasured && neighbour === undefined && isNarrow ? { cause: 'one_run', hogs: [run.id] } : UNKNOWN;
}

function blameRequest(kill: KillEvidence, { refusal }: MemoryReport): Finding {
  if (kill.runs.length === 0) return deduce(kill);
  const asker = kill.runs.find(
    ({ id, attempt }) => kill.runs.length === 1 || attemptToken({ runId: id, attempt }) === refusal?.token,
  );
  return { cause: 'one_run', hogs: asker ? [asker.id] : [] };
}

function leftoverMib({ floors, memoryMib, baseMib }: MemoryReport, runs: readonly MeasuredRun[]): number {
  return Math.min(floors.at(-1)?.memoryMib ?? baseMib, memoryMib - totalOf(runs)) - baseMib;
}

/**
 * The leak in MiB per run, if a leak filled the worker. That is so if what earlier runs left behind was still growing,
 * and took about as much as all the open runs or more.
 */
function leakThatFilled(report: MemoryReport, runs: readonly MeasuredRun[]): number | null {
  const floors = [{ endedRuns: 0, memoryMib: report.baseMib }, ...report.floors.filter(({ endedRuns }) => endedRuns)];
  const [start, before, last] = [floors[0], floors.at(-2), floors.at(-1)];
  if (!start || !before || !last || leftoverMib(report, runs) < 0.75 * totalOf(runs)) return null;
  // One run cannot show a trend, and may have loaded a model for all the others. It takes the same function allocating again.
  const [[site], [leakSite]] = [report.sites, report.leakSites];
  if (last.endedRuns === 1 && site && leakSite && site.function !== leakSite.function) return null;

  // A large leak kills the worker before there are enough floors for `detectLeak`.
  const average = riseRate(start, last);
  const wasRising = riseRate(before, last) >= average / 2;
  return detectLeak(floors) ?? (wasRising ? Number(average.toPrecision(3)) : null);
}

function blameRuns(kill: KillEvidence, report: MemoryReport, runs: readonly MeasuredRun[]): Finding {
  const [largest, second] = runs;
  if (largest === undefined) return deduce(kill);
  const hog = { cause: causeWithin(largest, kill.isMeasured), hogs: [largest.run.id] };
  if (kill.runs.length === 1) return hog;

  const total = totalOf(runs);
  const floorMib = Math.max(report.baseMib, report.floors.at(-1)?.memoryMib ?? 0);
  if (total < Math.max(roomOf(kill, report) / 10, (report.memoryMib - floorMib) / 3)) return UNKNOWN;

  // A run that had stopped growing has shown that it fits. Then it was those that came after it that filled the worker.
  const growing = stillGrowing(report, runs);
  const hadStopped = growing.length > 0 && !growing.includes(largest);
  const lead = growing.length === 1 ? 2 : 4;
  const standsOut = largest.memoryMib >= lead * (second?.memoryMib ?? 0) && largest.memoryMib >= total / 3;
  if (standsOut && !hadStopped) return hog;

  // Two or three that grow side by side may each be a hog. Trying them alone settles that, and spares the light runs.
  const heavy = growing.filter(({ memoryMib }) => memoryMib >= total / 4);
  const areFew = heavy.length > 1 && heavy.length < kill.runs.length && totalOf(heavy) >= 0.8 * total;
  return { cause: 'crowding', hogs: areFew ? heavy.map(({ run }) => run.id) : [] };
}

/** The runs that grew while the last tenth of the worker's memory was being filled. */
function stillGrowing({ timeline, memoryMib }: MemoryReport, runs: readonly MeasuredRun[]): MeasuredRun[] {
  const since = Math.max(
    0,
    timeline.findLastIndex((moment) => moment.memoryMib <= 0.9 * memoryMib),
  );
  const riseOf = (run: MeasuredRun): number => Math.max(0, run.memoryMib - (run.history?.[since] ?? run.memoryMib));
  const highest = Math.max(...runs.map(riseOf));
  return runs.filter((run) => riseOf(run) >= Math.max(3, highest / 3));
}

/** Where in one run its memory was: spread over its open steps, in a child process, or neither. */
function causeWithin(measured: MeasuredRun, canNarrow: boolean): MemoryCause {
  const { run, memoryMib, childrenMib, openSteps, step, processes } = measured;
  const largestPart = Math.max(step?.memoryMib ?? 0, ...processes.map((process) => process.memoryMib));
  const isSpread = openSteps > 1 && largestPart < 0.8 * memoryMib && largestPart * openSteps >= memoryMib / 2;
  if (isSpread && canNarrow && run.maxOpenSteps !== 1) return 'wide_run';
  return childrenMib > memoryMib / 2 ? 'child_process' : 'one_run';
}

/** What the worker had for its runs, once its code was loaded. */
function roomOf({ limitMib }: KillEvidence, { memoryMib, baseMib }: MemoryReport): number {
  return Math.max(1, (limitMib ?? memoryMib) - baseMib);
}

function totalOf(runs: readonly MeasuredRun[]): number {
  return runs.reduce((sum, { memoryMib }) => sum + memoryMib, 0);
}
