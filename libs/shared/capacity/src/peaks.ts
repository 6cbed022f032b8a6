import type { PeakBucket, Peaks, RunsAbove } from '@berthage/contracts';

/** Fewer runs than this say too little about the tail. */
export const ENOUGH_RUNS = 100;
const MAX_BUCKETS = 24;

/** Runs whose peaks are the same, or too close to tell apart. */
export interface PeakGroup {
  maxMib: number;
  sumMib: number;
  runs: number;
  /** Whether the runs were killed at this figure, which means that they wanted more. */
  killed: boolean;
}

/** Each peak is rounded up to a whole MiB. */
export function groupPeaks(peaksMib: Iterable<number>): PeakGroup[] {
  const groups = new Map<number, PeakGroup>();
  for (const mib of peaksMib) {
    const maxMib = Math.ceil(mib);
    const group = groups.get(maxMib) ?? { maxMib, sumMib: 0, runs: 0, killed: false };
    if (group.runs++ === 0) groups.set(maxMib, group);
    group.sumMib += mib;
  }
  return [...groups.values()];
}

export function sumOf<Item>(items: readonly Item[], amount: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + amount(item), 0);
}

/** The highest amount, or 0 for an empty list. Unlike a spread into `Math.max`, it takes a list of any length. */
export function maxOf<Item>(items: readonly Item[], amount: (item: Item) => number): number {
  return items.reduce((most, item) => Math.max(most, amount(item)), 0);
}

/** The percentile by nearest rank, so always a value that was seen. It is 0 for an empty list. */
export function percentile(values: readonly { value: number; weight: number }[], percent: number): number {
  let rank = Math.ceil((sumOf(values, ({ weight }) => weight) * percent) / 100);
  const sorted = values.filter(({ weight }) => weight > 0).sort((a, b) => a.value - b.value);
  return sorted.find(({ weight }) => (rank -= weight) <= 0)?.value ?? 0;
}

export function summarizePeaks(groups: readonly PeakGroup[]): Peaks {
  const count = sumOf(groups, ({ runs }) => runs);
  const values = groups.map(({ maxMib, runs }) => ({ value: maxMib, weight: runs }));
  const maxMib = maxOf(groups, (group) => group.maxMib);
  return {
    count,
    meanMib: Math.round(sumOf(groups, ({ sumMib }) => sumMib) / Math.max(1, count)),
    p50Mib: percentile(values, 50),
    p95Mib: percentile(values, 95),
    p99Mib: percentile(values, 99),
    maxMib,
    histogram: count === 0 ? [] : histogram(groups, maxMib),
  };
}

export function wouldNotFit({ maxMib, killed }: PeakGroup, memoryMib: number): boolean {
  return killed ? maxMib >= memoryMib : maxMib > memoryMib;
}

export function runsAbove(groups: readonly PeakGroup[], memoryMib: number): RunsAbove {
  const runs = sumOf(groups, (group) => (wouldNotFit(group, memoryMib) ? group.runs : 0));
  return { memoryMib, runs, share: runs / (sumOf(groups, (group) => group.runs) || 1) };
}

/** The width is a power of two, so that the usual ceilings fall between buckets. */
function histogram(groups: readonly PeakGroup[], maxMib: number): PeakBucket[] {
  const width = 2 ** Math.ceil(Math.log2(Math.max(1, maxMib / MAX_BUCKETS)));
  const indexOf = (mib: number): number => Math.max(0, Math.ceil(mib / width) - 1);
  return Array.from({ length: indexOf(maxMib) + 1 }, (_, at) => {
    const inside = groups.filter((group) => indexOf(group.maxMib) === at);
    return {
      fromMib: at * width,
      toMib: (at + 1) * width,
      runs: sumOf(inside, ({ runs }) => runs),
      killedRuns: sumOf(inside, ({ runs, killed }) => (killed ? runs : 0)),
    };
  });
}
