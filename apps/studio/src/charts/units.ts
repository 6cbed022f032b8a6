import { formatDuration, formatHeld } from '@berthage/contracts';

const DAY_MS = 86_400_000;

export interface Unit {
  /** The distances between ticks that read well. Those of the calendar are left to uPlot. */
  steps?: number[];
  /** All ticks of an axis are in one unit, which `step` decides. */
  tick: (value: number, step: number) => string;
  /** For one value that is pointed at. */
  format: (value: number) => string;
}

export const ROUND_NUMBERS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();

const dayOf = (date: Date): string => date.toLocaleDateString('en-US', { month: 'short', day: 'numeric' });
const clockOf = (date: Date, hasSeconds: boolean): string => date.toTimeString().slice(0, hasSeconds ? 8 : 5);

export const COUNT: Unit = {
  steps: ROUND_NUMBERS,
  tick: (count) => count.toLocaleString('en-US', { notation: 'compact', maximumFractionDigits: 1 }),
  format: (count) => count.toLocaleString('en-US'),
};

export const MEMORY: Unit = {
  steps: Array.from({ length: 24 }, (_, power) => 2 ** power),
  tick: (mib, step) => (mib === 0 ? '0' : step < 512 ? `${mib} MiB` : `${mib / 1024} GB`),
  format: formatHeld,
};

export const TIME: Unit = {
  tick(ms, step) {
    const date = new Date(ms);
    return step >= DAY_MS || clockOf(date, true) === '00:00:00' ? dayOf(date) : clockOf(date, step < 60_000);
  },
  format: (ms) => `${dayOf(new Date(ms))}, ${clockOf(new Date(ms), ms % 60_000 !== 0)}`,
};

/** Milliseconds before a last measurement, which is at 0. */
export const TIME_BEFORE: Unit = {
  steps: ROUND_NUMBERS,
  tick: (ms, step) => (ms === 0 ? 'last' : step < 100 ? `−${-ms} ms` : `−${-ms / 1000} s`),
  format: (ms) => (ms === 0 ? 'The last measurement' : `${formatDuration(-ms)} before the last`),
};
