import { maxOf, sumOf } from '@berthage/capacity';
import type { Activity, WorkerTime } from '@berthage/contracts';
import type { ActivityTally, Tallies, TimeTally } from './tallies.store';
import { HOUR_MS } from './window';

export function groupBy<Row>(rows: readonly Row[], keyOf: (row: Row) => string): Map<string, Row[]> {
  const groups = new Map<string, Row[]>();
  for (const row of rows) {
    const group = groups.get(keyOf(row)) ?? [];
    if (group.push(row) === 1) groups.set(keyOf(row), group);
  }
  return groups;
}

/** Looks up the tallies of one environment. */
export function byEnvironment(tallies: Tallies): (environmentId: string) => Tallies {
  const idOf = ({ environmentId }: { environmentId: string }): string => environmentId;
  const [activity, peaks, time] = [
    groupBy(tallies.activity, idOf),
    groupBy(tallies.peaks, idOf),
    groupBy(tallies.time, idOf),
  ];
  return (id) => ({ activity: activity.get(id) ?? [], peaks: peaks.get(id) ?? [], time: time.get(id) ?? [] });
}

export function toActivity(rows: readonly ActivityTally[]): Activity {
  const sum = (figure: Exclude<keyof ActivityTally, 'environmentId' | 'workflow' | 'hour'>): number =>
    Math.round(sumOf(rows, (row) => row[figure]));
  const [started, measuredMs] = [sum('firstAttempts'), sum('cpuMeasuredMs')];
  return {
    runs: sum('runs'),
    attempts: sum('attempts'),
    killedAttempts: sum('killedAttempts'),
    peakMemoryMib: maxOf(rows, ({ peakMemoryMib }) => peakMemoryMib) || null,
    meanQueueMs: started > 0 ? Math.round(sum('queueMs') / started) : null,
    maxQueueMs: started > 0 ? Math.round(maxOf(rows, ({ maxQueueMs }) => maxQueueMs)) : null,
    runMs: sum('runMs'),
    toolMs: sum('toolMs'),
    stepMs: sum('stepMs'),
    savedWorkerHours: Number((sum('savedWorkerMs') / HOUR_MS).toFixed(6)),
    // A worker reports its own figures, and one that is absurd must not break an answer that others share.
    meanCpuMillis: measuredMs > 0 ? Math.min(2 ** 31, Math.round((1000 * sum('cpuMs')) / measuredMs)) : null,
    throttledShare: measuredMs > 0 ? Math.min(1, Number((sum('throttledMs') / measuredMs).toFixed(4))) : null,
  };
}

export function toWorkerTime(rows: readonly TimeTally[]): WorkerTime {
  const hours = (some: readonly TimeTally[], times: (row: TimeTally) => number = () => 1): number =>
    Number((sumOf(some, (row) => row.workerMs * times(row)) / HOUR_MS).toFixed(6));
  const cost = (some: readonly TimeTally[]): number | null =>
    some.some(({ size }) => typeof size?.priceMicrosPerHour === 'number')
      ? Math.round(hours(some, ({ size }) => size?.priceMicrosPerHour ?? 0))
      : null;
  return {
    workerHours: hours(rows),
    cpuHours: hours(rows, ({ size }) => (size?.cpuMillis ?? 0) / 1000),
    memoryGibHours: hours(rows, ({ size }) => (size?.memoryMib ?? 0) / 1024),
    costMicros: cost(rows),
    kills: sumOf(rows, ({ kills }) => kills),
    sizes: [...groupBy(rows, ({ size }) => JSON.stringify(size)).values()]
      .map((same) => ({ size: same[0]?.size ?? null, hours: hours(same), costMicros: cost(same) }))
      .sort((a, b) => b.hours - a.hours),
  };
}
