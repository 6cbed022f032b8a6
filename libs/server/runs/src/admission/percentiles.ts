// Both functions give 0 for an empty list.

export function median(figures: readonly number[]): number {
  return atRank(figures, Math.floor(figures.length / 2) + 1);
}

/** The 95th percentile. From four figures on it is never the single largest, so that one giant does not set it. */
export function highPercentile(figures: readonly number[]): number {
  const { length } = figures;
  return atRank(figures, length < 4 ? length : Math.min(length - 1, Math.ceil(0.95 * length)));
}

function atRank(figures: readonly number[], rank: number): number {
  return figures.toSorted((a, b) => a - b)[rank - 1] ?? 0;
}
