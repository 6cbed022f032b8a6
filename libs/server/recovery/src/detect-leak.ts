import type { MemoryReport } from '@berthage/contracts';

type Floor = MemoryReport['floors'][number];

/** A smaller rise is not taken for a leak, because Node or Python adds about this much just by warming up. */
const MIN_RISE_MIB = 24;
const RECENT_FLOORS = 7;
/** A worker is replaced once its floor is about to pass this share of its size, which leaves the rest to its open runs. */
const REPLACE_AT_SHARE = 0.65;

/**
 * The MiB that each run leaves behind, or undefined if there is no leak. A floor is the memory that the worker still
 * held after some number of its runs had ended.
 */
export function detectLeak(floors: readonly Floor[]): number | undefined {
  const points = floors.filter((floor, at) => floor.endedRuns < (floors[at + 1]?.endedRuns ?? Infinity));
  // The latest floors are also tried by themselves, since the workflow that leaks may first be called late in the
  // worker's life.
  return steadyRise(points) ?? (points.length > RECENT_FLOORS ? steadyRise(points.slice(-RECENT_FLOORS)) : undefined);
}

/**
 * The rise in MiB per run, if it is steady. A late import or a cache that fills once lifts the floor only once, whereas
 * a leak lifts it in each third of the span.
 */
function steadyRise(points: readonly Floor[]): number | undefined {
  const [first, last] = [points[0], points.at(-1)];
  if (points.length < 3 || !first || !last || last.endedRuns <= first.endedRuns) return undefined;

  const steps = points.length - 1;
  const marks = [...new Set([0, 1, 2, 3].map((third) => Math.round((steps * third) / 3)))].flatMap(
    (at) => points[at] ?? [],
  );
  const rates = marks.slice(1).map((mark, at) => riseRate(marks[at] ?? mark, mark));
  const [slowest, latest] = [Math.min(...rates), rates.at(-1) ?? 0];
  const typical = rates.toSorted((a, b) => a - b)[Math.floor((rates.length - 1) / 2)] ?? 0;

  // Two rises could be two imports, so they count only if both are large and they are alike.
  const isSteady =
    rates.length === 2
      ? slowest >= MIN_RISE_MIB && Math.max(...rates) <= 1.5 * slowest
      : slowest >= typical / 3 && latest >= typical / 2;
  const isLarge = typical * (last.endedRuns - first.endedRuns) >= MIN_RISE_MIB;
  return isSteady && isLarge ? Number(typical.toPrecision(3)) : undefined;
}

/** How fast the floor rose between two measurements, in MiB per run. */
export function riseRate(from: Floor, to: Floor): number {
  return (to.memoryMib - from.memoryMib) / Math.max(1, to.endedRuns - from.endedRuns);
}

/** Whether a leaking worker has to go now. Its open runs will leak too, and so will one that it takes before it is told. */
export function isDueForReplacement(
  { floors, runs }: Pick<MemoryReport, 'floors' | 'runs'>,
  mibPerRun: number,
  sizeMib: number,
): boolean {
  return (floors.at(-1)?.memoryMib ?? 0) + mibPerRun * (runs.length + 1) >= REPLACE_AT_SHARE * sizeMib;
}
