// A run may work for a second, wait for three days, and work for another second. On an even axis its steps would be invisible,
// so long stretches in which nothing works are folded to a narrow band.
import { ROUND_NUMBERS } from '../charts/units';
import type { Range } from '../charts/zoom';

const LEAST_FOLDED_MS = 2000;
/** Against the width of all that is not folded. */
const WIDTH_OF_A_FOLD = 0.15;
const WIDTH_OF_ALL_FOLDS = 0.6;

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TICK_STEPS = [
  ...ROUND_NUMBERS.filter((ms) => ms <= 10 * SECOND),
  ...[30 * SECOND, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR],
  ...ROUND_NUMBERS.map((days) => days * DAY),
];

/** A stretch of time, and its place on the axis. Outside folds, one unit of the axis is one millisecond. */
export interface Stretch {
  time: Range;
  place: Range;
  isFolded: boolean;
}

const lengthOf = ({ from, to }: Range): number => to - from;
const sumOf = (ranges: Range[]): number => ranges.reduce((sum, range) => sum + lengthOf(range), 0);

export function foldIdleTime(whole: Range, busy: readonly Range[]): Stretch[] {
  const idle: Range[] = [];
  let busyUntil = whole.from;
  for (const { from, to } of [...busy, { from: whole.to, to: whole.to }].sort((a, b) => a.from - b.from)) {
    if (from > busyUntil && busyUntil < whole.to) idle.push({ from: busyUntil, to: Math.min(from, whole.to) });
    busyUntil = Math.max(busyUntil, to);
  }
  const busyMs = lengthOf(whole) - sumOf(idle);
  const folds = busyMs === 0 ? [] : idle.filter((range) => lengthOf(range) > Math.max(LEAST_FOLDED_MS, 2 * busyMs));
  const foldWidth = (lengthOf(whole) - sumOf(folds)) * Math.min(WIDTH_OF_A_FOLD, WIDTH_OF_ALL_FOLDS / folds.length);

  const stretches: Stretch[] = [];
  const extendTo = (to: number, isFolded: boolean): void => {
    const time = { from: stretches.at(-1)?.time.to ?? whole.from, to };
    const from = stretches.at(-1)?.place.to ?? 0;
    if (lengthOf(time) > 0)
      stretches.push({ time, place: { from, to: from + (isFolded ? foldWidth : lengthOf(time)) }, isFolded });
  };
  for (const fold of folds) {
    extendTo(fold.from, false);
    extendTo(fold.to, true);
  }
  extendTo(whole.to, false);
  return stretches;
}

/** A time outside the axis is put at its end. */
export function placeOf(stretches: readonly Stretch[], at: number): number {
  const stretch = stretches.findLast(({ time }) => time.from <= at);
  if (stretch === undefined) return 0;
  const { time, place } = stretch;
  return place.from + Math.min(1, (at - time.from) / lengthOf(time)) * lengthOf(place);
}

/** Round times since `origin`, at least a `most`th of the view apart. */
export function ticksOf(
  stretches: readonly Stretch[],
  view: Range,
  origin: number,
  most: number,
): { place: number; label: string }[] {
  const room = lengthOf(view) / most;
  const step = TICK_STEPS.find((ms) => ms >= room) ?? room;
  const ticks: { place: number; label: string }[] = [];
  for (const { time, place } of stretches.filter(({ isFolded }) => !isFolded)) {
    const shift = time.from - origin - place.from;
    const last = Math.min(view.to, place.to) + shift;
    for (let ms = Math.ceil((Math.max(view.from, place.from) + shift) / step) * step; ms <= last; ms += step) {
      if (ms - shift - (ticks.at(-1)?.place ?? -Infinity) >= room * 0.99)
        ticks.push({ place: ms - shift, label: formatOffset(ms) });
    }
  }
  return ticks;
}

/** Exact, since neighbouring ticks may differ only in their last digit. */
function formatOffset(ms: number): string {
  if (ms <= 0) return '0';
  if (ms < SECOND) return `${ms} ms`;
  const parts = {
    d: Math.floor(ms / DAY),
    h: Math.floor((ms % DAY) / HOUR),
    min: Math.floor((ms % HOUR) / MINUTE),
    s: (ms % MINUTE) / SECOND,
  };
  return Object.entries(parts)
    .flatMap(([unit, amount]) => (amount > 0 ? `${amount} ${unit}` : []))
    .join(' ');
}
