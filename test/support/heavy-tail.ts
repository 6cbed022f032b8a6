import { Random } from './random';

/** Peaks in MiB: a base of 80, and a log-normal part around 120 that one run in twenty multiplies by a Pareto factor. */
export function heavyTailedPeaks(seed: number, count: number) {
  const random = new Random(seed);
  const uniform = () => 1 - random.fraction();
  return Array.from({ length: count }, () => {
    const normal = Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
    const tail = random.chance(0.05) ? uniform() ** (-1 / 2) * 1.5 : 1;
    return Math.ceil(80 + 120 * Math.exp(0.5 * normal) * tail);
  });
}

/** The share of the second half that lies above the ceiling which each rule makes of the first. */
export function sharesLeftAbove(peaks: number[], adviseOn: (first: number[]) => number) {
  const [first, second] = [peaks.slice(0, peaks.length / 2), peaks.slice(peaks.length / 2)];
  const above = (ceiling: number) => second.filter((mib) => mib > ceiling).length / second.length;
  const p90 = first.toSorted((a, b) => a - b)[Math.ceil(0.9 * first.length) - 1];
  const mean = first.reduce((sum, mib) => sum + mib) / first.length;
  return { advice: above(adviseOn(first)), p90: above(p90 * 1.15), mean: above(mean * 1.15) };
}
