import { figuresOf, type NeedHistory, type Sample, withoutOld } from './need-history';
import { highPercentile, median } from './percentiles';

/** A need is this many times the measured memory, because that is an estimate and leaves out the run's garbage. */
export const NEED_HEADROOM = 1.25;
/** A figure this small is noise from the run's neighbours. Counting it would keep a worker from a high concurrency. */
const NOISE_MIB = 2;
/** A run that was killed at some limit is taken to need this many times as much. */
const BEYOND_KILL = 1.5;
/** Whether a workflow's runs are mostly too large is judged by this many of the latest. */
const LATEST_RUNS = 10;
export const JUST_KILLED_MS = 60_000;
/** For this long after crowding has killed it, a worker is not trusted to grow in time. */
const DISTRUST_GROWTH_MS = 3_600_000;
/** The memory that a worker is taken to hold with no run, if its SDK has not said. */
export const ASSUMED_BASE_MIB = 64;

export interface WorkerMemory {
  sizeMib: number;
  /** What the size leaves for runs. */
  roomMib: number;
  canGrow: boolean;
}

export interface Weight {
  /** What a worker sets aside for one run. 0 for a workflow that is unknown or light. */
  needMib: number;
  /** Whether the workflow's runs kill workers of this size, so that each starts on a side worker of its own. */
  startsAlone: boolean;
  /** Whether one of the workflow's runs has just killed a worker, so that the next may do so too. */
  mayKill: boolean;
}

/**
 * How a worker treats the runs of one workflow. A few runs that are too large for the worker even alone say nothing of
 * how many ordinary ones fit together, so they are left out: 90 runs of 4 MiB and 10 that were killed give 5 MiB.
 */
export function weighWorkflow(stored: NeedHistory, worker: WorkerMemory, now: number): Weight {
  const { samples, kill, crowding } = withoutOld(stored, now);
  const isTooLarge = ({ mib }: Sample): boolean => mib !== null && mib > worker.roomMib;
  const latest = samples.slice(-LATEST_RUNS);
  const tooLarge = latest.filter(isTooLarge);
  const isMostlyTooLarge = tooLarge.length > latest.length / 2;

  // Where the worker can grow, too low a figure costs a growth and not a kill.
  const trustsGrowth = worker.canGrow && now - (crowding?.at ?? 0) > DISTRUST_GROWTH_MS;
  const learnedMib = isMostlyTooLarge
    ? highPercentile(needsOf(tooLarge))
    : trustsGrowth
      ? median(needsOf(samples))
      : highPercentile(needsOf(samples.filter((sample) => !isTooLarge(sample))));

  const killsThisSize = kill !== undefined && kill.sizeMib >= worker.sizeMib;
  return {
    needMib: withHeadroom(learnedMib, crowding),
    startsAlone: killsThisSize && isMostlyTooLarge && tooLarge.length >= 2,
    mayKill: killsThisSize && now - kill.at < JUST_KILLED_MS,
  };
}

/** An upper bound on the `needMib` that `weighWorkflow` gives on any worker. */
export function boundOf({ samples, crowding }: NeedHistory): number {
  return withHeadroom(highPercentile(needsOf(samples)), crowding);
}

function needsOf(samples: readonly Sample[]): number[] {
  return figuresOf(
    samples.map((sample) => (sample.killed ? { ...sample, mib: (sample.mib ?? 0) * BEYOND_KILL } : sample)),
  );
}

function withHeadroom(learnedMib: number, crowding: NeedHistory['crowding']): number {
  const guessedMib = crowding?.runsLeft ? crowding.mib : 0;
  return Math.max(guessedMib, learnedMib <= NOISE_MIB ? 0 : Math.ceil(learnedMib * NEED_HEADROOM));
}
