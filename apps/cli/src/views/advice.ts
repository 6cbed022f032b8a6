import {
  type Advice,
  describeSetup,
  type Diagnosis,
  formatCost,
  formatMemory,
  formatResources,
  formatShare,
  type RunsAbove,
  type Size,
} from '@berthage/contracts';
import { fixLines, paint, plain, sections, table } from '../terminal/text';
import { histogram, peakTable } from './peaks';

const HEADLINES: Record<Diagnosis, string> = {
  out_of_memory: 'killed for memory',
  leak: 'leaking memory',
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
  const { environment, diagnosis, advised, options, present, peaks, quota, monthlyCostMicros: cost, fixes } = advice;
  const size = advised?.size;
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
  const then = advised ? describeSetup(advised) : { Size: 'none fits' };
  const comparison = [
    ...Object.entries(describeSetup(present)).map(([setting, now]) => [setting, now, then[setting] ?? '']),
    ['Runs above the ceiling', above(peaks.abovePresent), above(peaks.aboveAdvised)],
    ['Quota used', formatResources(quota.before), formatResources(quota.after), `of ${formatResources(quota.limit)}`],
    ...(cost ? [['Cost a month', formatCost(cost.before), formatCost(cost.after), outcome]] : []),
  ];
  return sections(
    paint('bold', `${environment}: ${(HEADLINES[diagnosis] as string | undefined) ?? diagnosis}`),
    plain(advice.headline),
    advice.reasons.map((reason) => plain(reason)).join('\n'),
    peaks.count > 0 && peakTable(peaks, 'RUNS'),
    peaks.count > 0 && histogram(peaks, marks),
    table(['', 'NOW', 'ADVISED', ''], comparison),
    options.length > 1 &&
      table(
        ['WEIGHED', 'SIZE', 'ESCALATION', 'WORKERS', 'GB-HOURS'],
        options.map(({ kind, setup, memoryGibHours }) => {
          const { Size = '', Escalation = '', Workers = '' } = describeSetup(setup);
          const name = kind === 'one_size' ? 'One large size' : 'A small size, and a ceiling';
          return [name, Size, Escalation, Workers, String(memoryGibHours)];
        }),
      ),
    fixes.length > 0 ? fixLines(fixes) : advised && 'No setting needs to change.',
    fixes.length > 0 && quota.fits && `As one change: berthage worker-size advise --env ${environment} --apply`,
  );
}
