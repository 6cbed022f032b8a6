import type { Peaks } from '@berthage/contracts';
import { paint, table } from '../terminal/text';

const BAR_WIDTH = 40;

export function peakTable({ count, meanMib, p50Mib, p95Mib, p99Mib, maxMib }: Peaks, counted: string): string {
  const figures = [meanMib, p50Mib, p95Mib, p99Mib, maxMib].map((mib) => `${mib} MiB`);
  return table([counted, 'MEAN', 'P50', 'P95', 'P99', 'MAX'], [[count.toLocaleString('en-US'), ...figures]]);
}

/** A line for each bucket, or for each stretch of empty ones, and a rule below the bucket that a mark falls in. */
export function histogram({ histogram: buckets }: Peaks, marks: readonly { mib: number; label: string }[]): string {
  const most = Math.max(1, ...buckets.map(({ runs }) => runs));
  const rules = marks
    .toSorted((a, b) => a.mib - b.mib)
    .map(({ mib, label }) => ({ mib, row: ['', paint('yellow', `${'─'.repeat(BAR_WIDTH)} ${label}`)] }));
  const rows: string[][] = [];
  let emptyFrom: number | undefined;
  for (const { fromMib, toMib, runs, killedRuns } of buckets) {
    const joinsLast = runs === 0 && emptyFrom !== undefined;
    if (joinsLast) rows.pop();
    emptyFrom = runs === 0 ? (emptyFrom ?? fromMib) : undefined;
    // The tail is what matters, so a single run still shows.
    const bar = paint(killedRuns > 0 ? 'red' : 'cyan', '█'.repeat(Math.ceil((BAR_WIDTH * runs) / most)));
    const count = `${runs.toLocaleString('en-US')}${killedRuns > 0 ? ` (${killedRuns.toLocaleString('en-US')} killed)` : ''}`;
    rows.push([`${emptyFrom ?? fromMib}–${toMib} MiB`, runs > 0 ? `${bar} ${count}` : '']);
    const due = rules.splice(0, rules.filter(({ mib }) => mib <= toMib).length);
    rows.push(...due.map(({ row }) => row));
    if (due.length > 0) emptyFrom = undefined;
  }
  return table([], [...rows, ...rules.map(({ row }) => row)]);
}
