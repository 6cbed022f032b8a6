import {
  type Advice,
  type Diagnosis,
  formatCost,
  formatMemory,
  formatResources,
  formatShare,
  formatSize,
  type RunsAbove,
  type Size,
} from '@berthage/contracts';
import { fixLines, paint, plain, sections, table } from '../terminal/text';
import { histogram, peakTable } from './peaks';

const HEADLINES: Record<Diagnosis, string> = {
  out_of_memory: 'killed for memory',
  not_enough_data: 'not enough data',
  near_ceiling: 'near its ceiling',
  cpu_throttled: 'throttled on CPU',
  queued: 'queued for lack of workers',
  mostly_idle: 'mostly idle',
  waiting_on_tools: 'waiting on tools and models',
  oversized: 'larger than it needs to be',
  right_sized: 'the size fits',
};

export function adviceView(advice: Advice): string {
  const { environment, diagnosis, size, present, peaks, quota, monthlyCostMicros: cost, fixes } = advice;
  const mark = ({ name, memoryMib }: Size, when: string): { mib: number; label: string } => ({
    mib: memoryMib,
    label: `ceiling of ${name ?? 'custom'}, ${formatMemory(memoryMib)} (${when})`,
  });
  const marks = [
    mark(present.size, 'now'),
    ...(size && size.memoryMib !== present.size.memoryMib ? [mark(size, 'advised')] : []),
  ];
  const above = (some: RunsAbove | null): string =>
    some ? `${some.runs.toLocaleString('en-US')} (${formatShare(some.share)})` : '';
  const saved = cost ? cost.before - cost.after : 0;
  const outcome = saved === 0 ? '' : saved > 0 ? `saves ${formatCost(saved)}` : `${formatCost(-saved)} more`;
  const comparison = [
    ['Size', formatSize(present.size), size ? formatSize(size) : 'none fits'],
    ['Runs per worker', String(present.concurrency), String(advice.concurrency)],
    ['Workers', `${present.minReplicas} to ${present.maxReplicas}`, `${advice.minReplicas} to ${advice.maxReplicas}`],
    ['Runs above the ceiling', above(peaks.abovePresent), above(peaks.aboveAdvised)],
    ['Quota used', formatResources(quota.before), formatResources(quota.after), `of ${formatResources(quota.limit)}`],
    ...(cost ? [['Cost a month', formatCost(cost.before), formatCost(cost.after), outcome]] : []),
  ];
  return sections(
    paint('bold', `${environment}: ${(HEADLINES[diagnosis] as string | undefined) ?? diagnosis}`),
    advice.reasons.map((reason) => plain(reason)).join('\n'),
    peaks.count > 0 && peakTable(peaks, 'RUNS'),
    peaks.count > 0 && histogram(peaks, marks),
    table(['', 'NOW', 'ADVISED', ''], comparison),
    fixes.length > 0 ? fixLines(fixes) : size && 'Nothing to change.',
  );
}
