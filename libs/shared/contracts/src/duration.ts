const MS_PER_UNIT: Partial<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  min: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};

/** The longest that a wait may last, and the furthest off that a run may start. */
export const MAX_WAIT_MS = 366 * 86_400_000;

/** In milliseconds. Undefined unless the text is a number with one unit, such as 500ms, 1.5h or 3d. */
export function parseDuration(text: string): number | undefined {
  if (text.trim() === '0') return 0;
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?(ms|s|min|m|h|d)$/i.exec(text.trim()) ?? [];
  const factor = MS_PER_UNIT[unit.toLowerCase()];
  return factor === undefined ? undefined : Math.round(Number(amount) * factor);
}
