import { withHeadroom } from '@berthage/capacity';
import { availableSizes, copyOf, findSize } from '@berthage/catalogue';
import {
  type Autopsy,
  countOf,
  type Fix,
  formatHeld,
  formatMemory,
  formatResources,
  formatSite,
  type MemoryCause,
  type Setup,
  type Size,
} from '@berthage/contracts';
import type { EnvironmentState, ProjectState } from '@berthage/deployments';
import { mostReplicas, planSetup, presentSetup, type SetupPlan } from './plan-setup';

/** Heavy runs are rare if the size holds this percentage of all runs. */
export const USUAL_PERCENT = 80;

/** What is known of an environment's lack of memory, from one incident or from a week of runs. */
export interface Shortage {
  cause: MemoryCause;
  /** What a worker needs for the heaviest run alone. After a kill it is just above the limit, and only a lower bound. */
  heaviestMib: number;
  /** What a worker needs for any one of `USUAL_PERCENT` of the runs. */
  usualMib: number;
  wasKilled: boolean;
  /** Whether the SDK lets a worker grow. If it does not, each escalation costs a kill. */
  canGrow: boolean;
  /** The incident's autopsy, or as much of it as is known. */
  autopsy?: Partial<Autopsy> | null;
}

export interface Remedy {
  /**
   * The setup to move to, which is the present one if no setting should change. Undefined if no size is large enough.
   */
  setup: Setup | undefined;
  fixes: Fix[];
  /** What to do, in a sentence or two. */
  summary: string;
}

/** What to do about a shortage. Both an incident's fixes and the advice come from here, so that they agree. */
export function chooseRemedy(
  state: ProjectState,
  environment: EnvironmentState,
  shortage: Shortage,
  headroom = '25',
): Remedy {
  const present = presentSetup(state, environment);
  const withoutSetting = remedyWithoutSetting(shortage);
  if (withoutSetting) return { setup: present, ...withoutSetting };

  const { name } = environment;
  const plan = (setup: Setup): SetupPlan => planSetup(state, name, present, setup);
  // The program's name is enough here, and the incident has its whole command line.
  const program = shortage.cause === 'child_process' && shortage.autopsy?.processes?.[0]?.command.split(' ', 1)[0];
  const holder = program ? `The child process \`${program}\` needs more memory. ` : '';
  const setup = moreMemory(state, present, shortage, headroom, plan);
  if (setup === undefined)
    return { setup, fixes: [], summary: `${holder}No size is larger, so it has to use less memory.` };
  return { setup, fixes: plan(setup).fixes, summary: holder + summarize(state, name, present, setup, plan(setup)) };
}

/** Whether the remedy for such a kill is more memory. */
export function needsMemory(kill: Pick<Shortage, 'cause' | 'autopsy'>): boolean {
  return remedyWithoutSetting(kill) === undefined;
}

/** The remedy for a cause that more memory would only put off, or that Berthage deals with by itself. */
function remedyWithoutSetting({
  cause,
  autopsy,
}: Pick<Shortage, 'cause' | 'autopsy'>): Omit<Remedy, 'setup'> | undefined {
  if (autopsy?.refusedRequest?.fitsNoSize)
    return { fixes: [], summary: 'A larger size will not help: the code has to ask for less at once.' };

  if (cause === 'crowding')
    return {
      fixes: [],
      summary: 'Nothing needs to change: workers now take fewer of these runs at once. More workers would be faster.',
    };
  if (cause === 'wide_run') {
    const summary =
      "Limit the workflow's open steps with maxOpenSteps (max_open_steps in Python). Until then, Berthage resumes such a run with fewer steps open.";
    const wide = autopsy?.runs?.[0];
    if (wide === undefined) return { fixes: [], summary };
    const description = `had ${countOf(wide.openSteps, 'step')} open; give its workflow a maxOpenSteps of ${Math.max(1, Math.floor(wide.openSteps / 2))} or less`;
    return { fixes: [{ command: `berthage runs show ${wide.runId}`, description }], summary };
  }
  if (cause === 'leak') {
    const amount = autopsy?.leakMibPerRun ? ` of about ${formatHeld(autopsy.leakMibPerRun)} per run` : '';
    const sites = (autopsy?.sites ?? []).slice(0, 3).map((site) => `\`${site.function}\` (${formatSite(site)})`);
    return {
      fixes: [],
      summary: `Fix the leak${amount}${sites.length > 0 ? `, allocated in ${sites.join(', ')}` : ''}. A larger size would only fill later, so Berthage replaces each worker before it is full.`,
    };
  }
  return undefined;
}

/**
 * The size holds the usual run, and a ceiling covers the rest. The ceiling is as high as the quota allows, because a
 * kill does not say how much the run wanted, and a ceiling costs nothing until it is used.
 */
function moreMemory(
  { catalogue }: ProjectState,
  present: Setup,
  { cause, heaviestMib, usualMib, wasKilled, canGrow }: Shortage,
  headroom: string,
  plan: (setup: Setup) => SetupPlan,
): Setup | undefined {
  // If somebody has chosen a larger size since the kill, nothing more is needed.
  if (wasKilled && present.size.memoryMib >= heaviestMib) return present;

  const sizes = [present.size, ...availableSizes(catalogue).filter((size) => size.memoryMib > present.size.memoryMib)];
  const holding = (mib: number): Size | undefined =>
    sizes.find(({ memoryMib }) => memoryMib >= withHeadroom(mib, headroom)) ??
    sizes.findLast(({ memoryMib }) => memoryMib >= mib);
  const forAll = holding(heaviestMib);
  if (forAll === undefined) return undefined;

  // A worker cannot grow before its code has loaded.
  if (canGrow && cause !== 'startup') {
    const withCeiling = (size: Size): Setup => {
      const setup = { ...present, size: copyOf(size) };
      const { roomFor, reachMib } = plan(setup);
      const isCovered = plan(present).reachMib >= forAll.memoryMib;
      return isCovered || roomFor.name === null || roomFor.memoryMib <= reachMib
        ? setup
        : { ...setup, escalation: { maxSize: roomFor.name } };
    };
    const onlyCeiling = withCeiling(present.size);
    const both = withCeiling(cause === 'unknown' ? forAll : (holding(Math.min(usualMib, heaviestMib)) ?? forAll));
    const [withBoth, { reachMib }] = [plan(both), plan(onlyCeiling)];
    // A larger size must not use up the quota that the ceiling needs.
    if (withBoth.fits && withBoth.reachMib >= Math.max(reachMib, forAll.memoryMib)) return both;
    if (reachMib >= forAll.memoryMib) return onlyCeiling;
  }
  const larger = { ...present, size: copyOf(forAll) };
  return mostReplicas(larger, 1, (setup) => plan(setup).fits) ?? larger;
}

function summarize({ catalogue }: ProjectState, name: string, from: Setup, to: Setup, plan: SetupPlan): string {
  const sized = (size: Size): string => `${size.label} (${formatResources(size)})`;
  const ceiling = findSize(catalogue, to.escalation?.maxSize ?? null);
  const growth = ceiling && ceiling.name !== from.escalation?.maxSize && `grow up to ${sized(ceiling)}`;
  if (to.size.memoryMib > from.size.memoryMib) {
    const quota = !plan.fits
      ? ' An operator has to raise the quota first.'
      : to.maxReplicas < from.maxReplicas
        ? ` The quota has room for ${countOf(to.maxReplicas, 'such worker')}.`
        : '';
    return `Move ${name} to ${sized(to.size)}${growth ? `, and let its workers ${growth}` : ''}.${quota}`;
  }
  if (growth) return `Let the workers of ${name} ${growth} when a run needs it.`;
  return plan.reachMib > to.size.memoryMib
    ? `The workers of ${name} can already grow to ${formatMemory(plan.reachMib)}.`
    : `New runs in ${name} already get more: ${sized(to.size)}.`;
}
