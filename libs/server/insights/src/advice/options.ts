import { sumOf, withHeadroom } from '@berthage/capacity';
import { type AdviceOption, cpuLimitOf, type Setup, type Size } from '@berthage/contracts';
import type { SetupPlan } from '@berthage/recovery';
import { NEED_HEADROOM } from '@berthage/runs';
import { HOUR_MS } from '../usage/window';
import type { Choices } from './choose-setup';
import type { Evidence } from './evidence';

/** The factors by which an option must cut the reserved memory to be worth a rollout, and to be worth a new ceiling. */
const WORTH_A_ROLLOUT = 1.1;
const WORTH_A_CEILING = 1.2;

export interface Weighing extends Pick<Choices, 'present' | 'sizes' | 'headroom' | 'limits'> {
  plan: (setup: Setup) => SetupPlan;
}

/**
 * How many runs a worker of the setup would take at once. A worker that can grow counts each run at the median, and any
 * other at p95.
 */
function placesOn({ size, escalation, concurrency }: Setup, { memory, canGrow }: Evidence): number {
  const runMib = canGrow && escalation ? memory.typicalRunMib : memory.heavyRunMib;
  const fitting = Math.floor((size.memoryMib - memory.baseMib) / Math.max(1, NEED_HEADROOM * runMib));
  return Math.max(1, Math.min(fitting, memory.sharing, concurrency));
}

/**
 * The memory that the window's runs would have reserved under a setup. The workers' idle time is taken to stay as it
 * was, and their busy time to follow the places. A run that the size does not hold adds the difference to a size that
 * does, for as long as it runs and until its worker has shrunk again.
 */
export function memoryGibHours(setup: Setup, evidence: Evidence, { present, sizes, limits }: Weighing): number {
  const { activity, memory, workerMs, canGrow } = evidence;
  const idleMs = Math.max(0, workerMs - activity.runMs / placesOn(present, evidence));
  const liveMs = idleMs + activity.runMs / placesOn(setup, evidence);
  const grownMs = activity.runMs / Math.max(1, activity.attempts) + limits.shrinkAfterMs;

  const ceilingMib = sizes.find(({ name }) => canGrow && name === setup.escalation?.maxSize)?.memoryMib ?? 0;
  const larger = sizes.filter(({ memoryMib }) => memoryMib > setup.size.memoryMib && memoryMib <= ceilingMib);
  const growths = memory.needs
    .filter(({ value }) => value > setup.size.memoryMib)
    .map(({ value, weight }) => {
      const grown = larger.find(({ memoryMib }) => memoryMib >= value) ?? larger.at(-1) ?? setup.size;
      return { ms: weight * grownMs, mib: grown.memoryMib - setup.size.memoryMib };
    });
  // Growths that follow each other closely overlap, and a worker cannot be grown for longer than it lives.
  const overlap = Math.min(1, liveMs / (sumOf(growths, ({ ms }) => ms) || 1));
  return (liveMs * setup.size.memoryMib + overlap * sumOf(growths, ({ ms, mib }) => ms * mib)) / 1024 / HOUR_MS;
}

/**
 * Weighs one size that holds every run against a smaller one with a ceiling. `best` is the one that reserves less,
 * unless the gain is too small to be worth the change.
 */
export function weighOptions(
  oneSize: Setup | undefined,
  evidence: Evidence,
  weighing: Weighing,
): { options: AdviceOption[]; best: Setup | undefined } {
  const { present, sizes, headroom } = weighing;
  const burden = (setup: Setup): number =>
    memoryGibHours(setup, evidence, weighing) *
    (setup.size.name === present.size.name ? 1 : WORTH_A_ROLLOUT) *
    (setup.escalation && !present.escalation ? WORTH_A_CEILING : 1);
  const leastOf = (setups: Setup[]): Setup | undefined => setups.toSorted((a, b) => burden(a) - burden(b))[0];

  const smaller = [present.size, ...sizes.filter(({ name }) => name !== present.size.name)]
    .filter(({ memoryMib }) => evidence.canGrow && memoryMib < (oneSize?.size.memoryMib ?? Infinity))
    .flatMap((size) => withCeiling(size, evidence, weighing) ?? []);
  const usualMib = withHeadroom(evidence.memory.usualMib, headroom);
  const small = leastOf(
    smaller.filter((setup) => setup.size.memoryMib >= usualMib && hasCpu(setup, evidence, present)),
  );

  const optionOf = (kind: AdviceOption['kind'], setup: Setup | undefined): AdviceOption[] =>
    setup ? [{ kind, setup, memoryGibHours: Number(memoryGibHours(setup, evidence, weighing).toPrecision(3)) }] : [];
  const largestSmaller = smaller.toSorted((a, b) => b.size.memoryMib - a.size.memoryMib)[0];
  return {
    options: [...optionOf('one_size', oneSize), ...optionOf('small_with_ceiling', small ?? largestSmaller)],
    best: leastOf([oneSize, small].filter((setup) => setup !== undefined)),
  };
}

/**
 * A setup on this size, with enough workers to keep as many runs going as now, and a ceiling that holds the heaviest
 * run.
 */
function withCeiling(size: Size, evidence: Evidence, { present, headroom, limits, plan }: Weighing): Setup | undefined {
  if (!evidence.mayShrink && size.memoryMib < present.size.memoryMib) return undefined;
  const growing = { ...present, size, escalation: present.escalation ?? { maxSize: '' } };
  const maxReplicas = Math.ceil(present.maxReplicas * spreadOf(growing, evidence, present));
  if (maxReplicas > limits.maxReplicas) return undefined;

  const neededMib = withHeadroom(evidence.memory.peakWith(1), headroom);
  const setup = { ...present, size, maxReplicas };
  const { fits, reachMib, roomFor } = plan(setup);
  if (!fits || roomFor.name === null || roomFor.memoryMib < neededMib) return undefined;
  if (reachMib >= neededMib) return reachMib > size.memoryMib ? setup : undefined;
  return { ...setup, escalation: { maxSize: roomFor.name } };
}

/** How many workers of the setup it takes to hold the runs of one present worker. */
function spreadOf(setup: Setup, evidence: Evidence, present: Setup): number {
  return Math.max(1, placesOn(present, evidence) / placesOn(setup, evidence));
}

function hasCpu(setup: Setup, evidence: Evidence, present: Setup): boolean {
  const neededMillis = (evidence.cpuMillis ?? 0) / spreadOf(setup, evidence, present);
  return (
    cpuLimitOf(setup.size) > evidence.throttledAtMillis &&
    setup.size.cpuMillis >= Math.min(present.size.cpuMillis, neededMillis)
  );
}
