import { allowedPeakMib, maxOf } from '@berthage/capacity';
import { cpuLimitOf, type Setup, type Size } from '@berthage/contracts';
import { mostReplicas } from '@berthage/recovery';
import type { Evidence } from './evidence';

export interface Choices {
  present: Setup;
  /** The sizes that are on offer. */
  sizes: readonly Size[];
  headroom: string;
  limits: { maxReplicas: number; maxConcurrency: number; shrinkAfterMs: number };
  fitsQuota: (setup: Setup) => boolean;
}

export interface Choice {
  /** Undefined if no size holds even one run. */
  setup: Setup | undefined;
  /** The size that would have been advised if the quota had room for it. */
  beyondQuota?: Size;
}

/**
 * Chooses the smallest size that holds the busiest worker that was seen. If none does, it chooses the setup that keeps
 * the most runs going at once.
 */
export function chooseSetup(evidence: Evidence, choices: Choices): Choice {
  const { present, headroom, fitsQuota } = choices;
  const { memory, takesByMemory } = evidence;
  const runsOn = (size: Size, atMost: number): number =>
    memory.runsWithin(allowedPeakMib(size.memoryMib, headroom), atMost);
  // A worker that takes runs by memory is never overfilled, so it need not hold more of them than it does today.
  const sharing = takesByMemory ? Math.max(1, runsOn(present.size, memory.sharing)) : memory.sharing;
  const holdsNow = runsOn(present.size, sharing) === sharing;
  const mayShrink = evidence.mayShrink && holdsNow;

  const setups = sizesByPreference(evidence, choices, mayShrink)
    .map((size) => ({ ...present, size, concurrency: runsOn(size, present.concurrency) }))
    // While there are few runs to go by, and they have all fitted, the concurrency is not lowered.
    .map((setup) => (!evidence.isEnough && holdsNow ? { ...setup, concurrency: present.concurrency } : setup))
    .filter(({ concurrency }) => concurrency > 0);
  const slotsOf = ({ maxReplicas, concurrency }: Setup): number => maxReplicas * Math.min(concurrency, sharing);
  const roomiest = (some: readonly Setup[]): Setup | undefined => {
    const setup = some.find((one) => slotsOf(one) === maxOf(some, slotsOf));
    return setup && takesByMemory ? { ...setup, concurrency: present.concurrency } : setup;
  };

  const wanted = roomiest(setups);
  if (wanted === undefined) return { setup: undefined };
  if (fitsQuota(wanted)) return { setup: wanted };
  const affordable = roomiest(setups.flatMap((setup) => mostReplicas(setup, 1, fitsQuota) ?? []));
  return { setup: affordable ?? wanted, beyondQuota: wanted.size };
}

/**
 * Sorts the sizes, best first: by whether they have enough CPU, then by whether their request covers p95, then by
 * price, and then by their figures.
 */
function sizesByPreference(evidence: Evidence, { present, sizes }: Choices, mayShrink: boolean): Size[] {
  const now = present.size;
  const all = [now, ...sizes].filter(({ memoryMib }) => mayShrink || memoryMib >= now.memoryMib);
  const cpuMillis = mayShrink ? Math.min(now.cpuMillis, evidence.cpuMillis ?? 0) : now.cpuMillis;
  const requestMib = Math.max(evidence.peaks.p95Mib, mayShrink ? 0 : now.memoryRequestMib);
  const arePriced = mayShrink && all.every(({ priceMicrosPerHour }) => priceMicrosPerHour !== null);
  const rank = (size: Size): number[] => [
    Number(cpuLimitOf(size) <= evidence.throttledAtMillis),
    Number(size.cpuMillis < (evidence.throttledShare === undefined ? cpuMillis : now.cpuMillis)),
    Number(size.memoryRequestMib < requestMib),
    arePriced ? (size.priceMicrosPerHour ?? 0) : 0,
    size.memoryMib,
    size.cpuMillis,
    size.memoryRequestMib,
  ];
  return all.sort((a, b) => {
    const ofB = rank(b);
    return rank(a).reduce((order, value, at) => order || value - (ofB[at] ?? 0), 0);
  });
}

/**
 * Adjusts the replicas and the concurrency. If runs queue, the room for them is doubled: on the same workers if those
 * have CPU and memory to spare, and otherwise on more workers.
 */
export function scale(setup: Setup, evidence: Evidence, choices: Choices): Setup {
  if (evidence.isIdle) return { ...setup, minReplicas: 0 };
  if (evidence.backlogMs === undefined) return setup;
  const { present, limits, headroom, fitsQuota } = choices;
  const concurrency = evidence.memory.runsWithin(
    allowedPeakMib(setup.size.memoryMib, headroom),
    Math.min(limits.maxConcurrency, 2 * present.concurrency),
  );
  const fuller =
    evidence.waitingShare !== undefined && concurrency > setup.concurrency ? { ...setup, concurrency } : setup;
  const maxReplicas = Math.ceil(
    (2 * Math.max(present.maxReplicas, setup.maxReplicas) * present.concurrency) / fuller.concurrency,
  );
  const more = { ...fuller, maxReplicas: Math.min(limits.maxReplicas, maxReplicas) };
  return mostReplicas(more, setup.maxReplicas, fitsQuota) ?? fuller;
}
