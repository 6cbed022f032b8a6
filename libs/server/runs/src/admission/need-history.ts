import { median, highPercentile } from './percentiles';

export const KEEP_NEEDS_MS = 7 * 86_400_000;
export const MAX_SAMPLES = 100;
/** A run that holds no more than this is light: it is counted in memory, and stored later with many others. */
export const LIGHT_MIB = 8;

/** New code is compared with the old after this many runs, and after the second number it stands on its own. */
const RUNS_TO_COMPARE_CODE = 3;
const RUNS_TO_TRUST_CODE = 20;

/** What one run needed. */
export interface Sample {
  /** Null for a run that another's kill interrupted, and that has not ended since. */
  mib: number | null;
  /** The run killed its worker, so `mib` is that worker's limit, and the run needs more. */
  killed?: true;
  /** The run's id is kept only if a later attempt of the same run may replace this sample. */
  runId?: string;
  artifactId: string | null;
  at: number;
}

/** All that is known of one workflow's memory. Times are milliseconds since the epoch. */
export interface NeedHistory {
  /** Oldest first. */
  samples: Sample[];
  /** The latest kill of an ordinary worker by a single run, and that worker's size. */
  kill?: { at: number; sizeMib: number };
  /** The latest kill by many runs together. `mib` stands in for their need until `runsLeft` more have been measured. */
  crowding?: { at: number; mib: number; runsLeft: number };
}

/** One piece of news about a workflow. It has the fields of the history that it adds to. */
export interface Observation extends Omit<NeedHistory, 'samples'> {
  sample?: Sample;
}

export function addObservations(before: NeedHistory, observations: readonly Observation[], now: number): NeedHistory {
  const history = observations.reduce(addObservation, withoutOld(before, now));
  return forCurrentCode({ ...history, samples: history.samples.slice(-MAX_SAMPLES) });
}

export function withoutOld({ samples, kill, crowding }: NeedHistory, now: number): NeedHistory {
  const isRecent = ({ at }: { at: number }): boolean => now - at < KEEP_NEEDS_MS;
  return {
    samples: samples.filter(isRecent),
    ...(kill && isRecent(kill) && { kill }),
    ...(crowding && isRecent(crowding) && { crowding }),
  };
}

export function figuresOf(samples: readonly Sample[]): number[] {
  return samples.map(({ mib }) => mib).filter((mib) => mib !== null);
}

function addObservation(history: NeedHistory, { sample, kill, crowding }: Observation): NeedHistory {
  // The runs were taken by what the samples said, and did not fit. So the samples are no longer true of this workflow.
  if (crowding) return { ...history, crowding, samples: [] };
  if (sample === undefined) return history;

  const earlier = sample.runId && history.samples.find(({ runId }) => runId === sample.runId);
  const samples = earlier
    ? history.samples.map((other) => (other === earlier ? moreTelling(earlier, sample) : other))
    : [...history.samples, sample];
  const next = { ...history, samples, ...(kill && { kill }) };
  if (!earlier && sample.mib !== null && history.crowding)
    next.crowding = { ...history.crowding, runsLeft: Math.max(0, history.crowding.runsLeft - 1) };
  return next;
}

/**
 * Chooses between the samples of two attempts of one run. A later attempt replays the steps that have finished, so its
 * being light proves nothing.
 */
function moreTelling(earlier: Sample, later: Sample): Sample {
  if (later.mib === null) return earlier;
  if (earlier.killed && !later.killed) return later.mib > LIGHT_MIB ? later : earlier;
  return later.mib > (earlier.mib ?? -1) ? later : earlier;
}

/** New code inherits what earlier code needed, until its own runs contradict that or are enough to go by. */
function forCurrentCode(history: NeedHistory): NeedHistory {
  const current = history.samples.at(-1)?.artifactId;
  const samples = history.samples.filter(({ artifactId }) => artifactId === current);
  const own = figuresOf(samples);
  const inherited = figuresOf(history.samples.filter(({ artifactId }) => artifactId !== current));
  if (inherited.length === 0 || own.length < RUNS_TO_COMPARE_CODE) return history;

  const isHeavier = median(own) > Math.max(LIGHT_MIB, 1.25 * highPercentile(inherited));
  const isLighter = median(inherited) > Math.max(LIGHT_MIB, 2 * highPercentile(own));
  return isHeavier || isLighter || own.length >= RUNS_TO_TRUST_CODE ? { ...history, samples } : history;
}
