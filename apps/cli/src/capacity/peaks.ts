import {
  describeHeadroom,
  ENOUGH_RUNS,
  groupPeaks,
  mibPer,
  type PeakOptions,
  ratioRefusal,
  readPeaks,
  requestAbove,
  roundUp,
  summarizePeaks,
  sumOf,
  withHeadroom,
} from '@berthage/capacity';
import { countOf, formatShare, memoryQuantity } from '@berthage/contracts';
import type { Context } from '../context';
import { Failure, UsageFailure } from '../failure';
import { fields, plain, sections } from '../terminal/text';
import { histogram, peakTable } from '../views/peaks';
import { print, readWith } from './files';

interface PeaksOptions extends Omit<PeakOptions, 'unitMib'> {
  request?: number;
  fromRequest?: number;
  ceiling?: number;
  maxRatio?: number;
  rule: string;
  step?: number;
  unit?: string;
}

export async function peaks(context: Context, path: string, options: PeaksOptions): Promise<void> {
  const { request, fromRequest, ceiling, maxRatio, rule, step = 1, unit } = options;
  const unitMib = unit === undefined ? undefined : mibPer(unit.trim());
  if (unit !== undefined && unitMib === undefined)
    throw new UsageFailure('--unit must be a unit of memory, such as Mi, GB or bytes.');
  if (fromRequest !== undefined && request === undefined)
    throw new UsageFailure('--from-request needs --request, the new one.');
  if (request !== undefined && request > (ceiling ?? Infinity))
    throw new UsageFailure('--request cannot be above --ceiling.');

  const {
    source,
    column = null,
    peaksMib,
    warnings,
  } = await readWith(context.invocation, path, (bytes) => readPeaks(bytes, { ...options, unitMib }));
  const summary = summarizePeaks(groupPeaks(peaksMib));
  const { count } = summary;
  if (count < ENOUGH_RUNS)
    warnings.push(`Not enough data: ${countOf(count, 'peak')}. Do not lower a ceiling on fewer than ${ENOUGH_RUNS}.`);
  const neededMemoryMib = roundUp(withHeadroom(summary.maxMib, rule), step);
  const refusal = request === undefined ? undefined : ratioRefusal(ceiling ?? neededMemoryMib, request, maxRatio);
  if (refusal !== undefined) throw new Failure(`Refused: ${refusal}.`);

  const above = (mib: number | undefined): number | null =>
    mib === undefined ? null : sumOf(peaksMib, (peak) => Number(peak > mib));
  const shareOf = (runs: number | null): number | null => (runs === null ? null : runs / count);
  const [aboveRequest, aboveFromRequest, aboveCeiling] = [above(request), above(fromRequest), above(ceiling)];
  const newlyExposed = aboveFromRequest === null ? null : Math.max(0, (aboveRequest ?? 0) - aboveFromRequest);
  const leastRequestMib = Math.ceil((ceiling ?? neededMemoryMib) / (maxRatio ?? Infinity));
  const body = {
    ...summary,
    aboveRequest,
    aboveRequestShare: shareOf(aboveRequest),
    aboveFromRequest,
    aboveFromRequestShare: shareOf(aboveFromRequest),
    newlyExposed,
    newlyExposedShare: shareOf(newlyExposed),
    aboveCeiling,
    aboveCeilingShare: shareOf(aboveCeiling),
    ratio: request && ceiling ? Number((ceiling / request).toFixed(2)) : null,
    rule,
    neededMemoryMib,
    neededRequestMib: Math.min(neededMemoryMib, Math.max(requestAbove(summary.p95Mib), leastRequestMib)),
    source,
    column,
    warnings,
  };

  const counted = (runs: number | null, sequel: string): string | null =>
    runs === null ? null : `${runs.toLocaleString('en-US')} (${formatShare(runs / count)})${sequel}`;
  const marks = [
    ...(request ? [{ mib: request, label: `request, ${memoryQuantity(request)}` }] : []),
    ...(ceiling ? [{ mib: ceiling, label: `ceiling, ${memoryQuantity(ceiling)}` }] : []),
  ];
  const lines = fields({
    Column: column && plain(column),
    'Above the request': counted(aboveRequest, ', open to eviction when the node is short'),
    "Above today's request": counted(aboveFromRequest, ''),
    'Newly exposed': counted(newlyExposed, ' to eviction, and none to an out-of-memory kill'),
    'Above the ceiling': counted(aboveCeiling, ', killed for memory'),
    'Ceiling over request': body.ratio?.toString(),
    'Ceiling needed': `${memoryQuantity(neededMemoryMib)}, the highest peak with ${describeHeadroom(rule)}`,
    'Request needed': `${memoryQuantity(body.neededRequestMib)}, ${body.neededRequestMib === leastRequestMib ? 'the least that the cap allows' : 'just above p95'}`,
  });
  print(context, body, () => sections(peakTable(summary, 'PEAKS'), histogram(summary, marks), lines), warnings);
}
