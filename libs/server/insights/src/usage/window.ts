import type { Window } from '@berthage/contracts';
import { Problem } from '@berthage/platform';

export const HOUR_MS = 3_600_000;
const DEFAULT_MS = 7 * 24 * HOUR_MS;

export interface Span {
  from: Date;
  to: Date;
}

export function spanOf(window: Window, defaultMs: number): Span {
  const to = window.to === undefined ? new Date() : new Date(window.to);
  const from = new Date(window.from ?? Math.max(0, to.getTime() - defaultMs));
  if (from >= to) throw Problem.invalid({ field: 'from', message: `must be before ${to.toISOString()}` });
  return { from, to };
}

/** Widens a window to whole hours, since the rollups are by the hour. */
export function hoursOf(window: Window): Span {
  const { from, to } = spanOf(window, DEFAULT_MS);
  return {
    from: new Date(Math.floor(from.getTime() / HOUR_MS) * HOUR_MS),
    to: new Date(Math.ceil(to.getTime() / HOUR_MS) * HOUR_MS),
  };
}

export function toTimestamps({ from, to }: Span): { from: string; to: string } {
  return { from: from.toISOString(), to: to.toISOString() };
}
