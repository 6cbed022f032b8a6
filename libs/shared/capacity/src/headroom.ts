import { InputError } from '@berthage/contracts';

/** `headroom` is a percentage, or `half`. */
export function withHeadroom(peakMib: number, headroom: string): number {
  return Math.ceil((peakMib * (100 + (headroom === 'half' ? 100 : Number(headroom)))) / 100);
}

/** The highest peak that a ceiling holds with its headroom. */
export function allowedPeakMib(ceilingMib: number, headroom: string): number {
  return Math.floor((ceilingMib * 100) / withHeadroom(100, headroom));
}

export function describeHeadroom(headroom: string): string {
  return headroom === 'half' ? 'room to double' : `${headroom}% headroom`;
}

export function roundUp(mib: number, stepMib: number): number {
  return Math.ceil(mib / stepMib) * stepMib;
}

/** The request of a burstable size: the next 16 MiB above p95. */
export function requestAbove(p95Mib: number): number {
  return roundUp(p95Mib + 1, 16);
}

/** Why an operator's cap refuses this ceiling over this request. Undefined if it does not. */
export function ratioRefusal(ceilingMib: number, requestMib: number, maxRatio: number | undefined): string | undefined {
  if (maxRatio === undefined || ceilingMib / requestMib <= maxRatio) return undefined;
  // The ratio is rounded so that it never looks equal to the cap.
  const ratio = Math.max(Math.round((100 * ceilingMib) / requestMib) / 100, Math.round(maxRatio * 100 + 1) / 100);
  const least = Math.ceil(ceilingMib / maxRatio);
  return `a ceiling of ${ceilingMib} MiB over a request of ${requestMib} MiB is a ratio of ${ratio}, and the cap is ${maxRatio}: the request must be at least ${least} MiB`;
}

export interface Measurement {
  transcriptMib: number;
  peakMib: number;
}

export interface PeakEstimate {
  peakMib: number;
  basis: 'measured' | 'interpolated' | 'extrapolated';
  line: { interceptMib: number; slope: number; maxErrorMib: number };
}

/**
 * Fits a line by least squares. Through (150.2, 828) and (600, 2178) the slope is 3.0, and a transcript of 256 MiB
 * gives 1146.
 */
export function estimatePeak(points: readonly Measurement[], transcriptMib: number): PeakEstimate {
  const sizes = points.map((point) => point.transcriptMib);
  if (new Set(sizes).size < 2) throw new InputError('A line needs points at two different transcript sizes or more.');
  const mean = (of: (point: Measurement) => number): number =>
    points.reduce((sum, point) => sum + of(point), 0) / points.length;
  const [x, y] = [mean((point) => point.transcriptMib), mean((point) => point.peakMib)];
  const slope =
    mean((point) => (point.transcriptMib - x) * (point.peakMib - y)) / mean((point) => (point.transcriptMib - x) ** 2);
  if (slope < 0) throw new InputError('The peaks fall as the transcript grows. Each point is TRANSCRIPT=PEAK.');

  const onLine = (size: number): number => y + slope * (size - x);
  const rounded = (value: number): number => Number(value.toFixed(3));
  const maxErrorMib = Math.max(...points.map((point) => Math.abs(point.peakMib - onLine(point.transcriptMib))));
  const line = { interceptMib: rounded(onLine(0)), slope: rounded(slope), maxErrorMib: rounded(maxErrorMib) };

  const measured = points.filter((point) => point.transcriptMib === transcriptMib).map(({ peakMib }) => peakMib);
  if (measured.length > 0) return { peakMib: Math.ceil(Math.max(...measured)), basis: 'measured', line };
  const peakMib = Math.ceil(rounded(onLine(transcriptMib)));
  if (peakMib <= 0)
    throw new InputError('The line is below zero at that transcript size. Measure a point nearer to it.');
  const isInside = transcriptMib > Math.min(...sizes) && transcriptMib < Math.max(...sizes);
  return { peakMib, basis: isInside ? 'interpolated' : 'extrapolated', line };
}
