import { requestAbove, runsAbove, withHeadroom } from '@berthage/capacity';
import { availableSizes, copyOf } from '@berthage/catalogue';
import type { Advice, Diagnosis, Setup } from '@berthage/contracts';
import { type EnvironmentState, projectNeed, type ProjectState } from '@berthage/deployments';
import { chooseRemedy, planSetup, presentSetup, type SetupPlan, type Shortage } from '@berthage/recovery';
import type { Tallies } from '../usage/tallies.store';
import { HOUR_MS, type Span, toTimestamps } from '../usage/window';
import { chooseSetup, type Choices, scale } from './choose-setup';
import { type Evidence, weighEvidence, type WorkerFacts } from './evidence';
import { explain } from './explain';
import { headlineOf } from './headline';
import { memoryGibHours, type Weighing, weighOptions } from './options';
import { shortageOf } from './shortage';

const HOURS_IN_A_MONTH = 730;

export interface Question {
  span: Span;
  now: number;
  headroom: string;
  limits: Choices['limits'] & { scaleDownAfterMs: number };
}

export function advise(
  state: ProjectState,
  environment: EnvironmentState,
  tallies: Tallies,
  facts: WorkerFacts,
  question: Question,
): Advice {
  const { headroom, limits } = question;
  const present = presentSetup(state, environment);
  const plan = (setup: Setup): SetupPlan => planSetup(state, environment.name, present, setup);
  const evidence = weighEvidence(tallies, present, facts, plan(present).reachMib);
  const reachOf = (setup: Setup): number => (evidence.canGrow ? plan(setup).reachMib : setup.size.memoryMib);
  const sizes = availableSizes(state.catalogue).map(copyOf);
  const choices = { present, sizes, headroom, limits, plan, fitsQuota: (setup: Setup) => plan(setup).fits };

  const oneSize = chooseSetup(evidence, choices);
  const { options, best } = evidence.takesByMemory
    ? weighOptions(oneSize.setup, evidence, choices)
    : { options: [], best: oneSize.setup };
  const shortage = shortageOf(evidence, facts, { present, reachMib: reachOf(present), headroom });
  const remedy = shortage && chooseRemedy(state, environment, shortage, headroom);
  const chosen = remedy ? remedy.setup : best;
  // More workers must not use up the quota that a ceiling needs.
  const keepsReach = (setup: Setup): boolean => plan(setup).fits && reachOf(setup) >= reachOf(chosen ?? present);
  const isAffordable = chosen && plan(chosen).fits && chosen.maxReplicas >= present.maxReplicas;
  const advised = isAffordable ? scale(chosen, evidence, { ...choices, fitsQuota: keepsReach }) : chosen;

  const target = advised ?? present;
  const { fixes, fits, after } = plan(target);
  const { peaks, memory } = evidence;
  const neededMemoryMib = withHeadroom(memory.peakWith(evidence.takesByMemory ? 1 : memory.sharing), headroom) || null;
  const isTight = shortage ? shortage.cause === 'one_run' : (neededMemoryMib ?? 0) > reachOf(present);
  const findings = diagnose(evidence, facts, shortage, { present, advised: target, isTight });
  // A program that was written for 0.1.0 knows no ceiling in advice, and may set `size` by itself.
  const reliesOnCeiling = target.size.memoryMib < present.size.memoryMib && target.escalation !== present.escalation;
  const safeAlone = reliesOnCeiling ? oneSize.setup : advised;
  const workers = averageWorkers(evidence, target, environment, question, choices);

  const advice: Omit<Advice, 'reasons' | 'headline'> = {
    projectId: state.id,
    environment: environment.name,
    ...toTimestamps(question.span),
    headroom,
    diagnosis: findings[0] ?? 'right_sized',
    findings: findings.length > 0 ? findings : ['right_sized'],
    ...(safeAlone ?? present),
    size: safeAlone?.size ?? null,
    present,
    advised: advised ?? null,
    options,
    leakMibPerRun: facts.leak?.mibPerRun ?? null,
    leakSites: facts.leak?.sites ?? [],
    neededMemoryMib,
    neededRequestMib: evidence.isEnough ? requestAbove(peaks.p95Mib) : null,
    peaks: {
      ...peaks,
      kills: evidence.kills,
      abovePresent: runsAbove(tallies.peaks, reachOf(present)),
      aboveAdvised: advised ? runsAbove(tallies.peaks, reachOf(advised)) : null,
    },
    activity: evidence.activity,
    quota: { limit: state.quota, before: projectNeed(state), after, fits },
    monthlyCostMicros: monthlyCost(present, target, workers),
    fixes,
  };
  const reservedRatio =
    ((workers.after || 1) * target.size.memoryMib) / ((workers.before || 1) * present.size.memoryMib);
  return {
    ...advice,
    headline: headlineOf(advice, remedy?.summary, reservedRatio),
    reasons: explain(advice, evidence, remedy || advised !== oneSize.setup ? undefined : oneSize.beyondQuota),
  };
}

function diagnose(
  evidence: Evidence,
  { leak }: WorkerFacts,
  shortage: Shortage | undefined,
  { present, advised, isTight }: { present: Setup; advised: Setup; isTight: boolean },
): Diagnosis[] {
  const wasKilled = shortage ? shortage.wasKilled : evidence.killedAtMib !== undefined;
  const isSmaller = (['memoryMib', 'memoryRequestMib', 'cpuMillis'] as const).some(
    (figure) => advised.size[figure] < present.size[figure],
  );
  const holds: [Diagnosis, boolean][] = [
    ['out_of_memory', wasKilled],
    ['leak', leak !== undefined],
    ['not_enough_data', !evidence.isEnough],
    ['near_ceiling', isTight && !wasKilled],
    ['cpu_throttled', evidence.throttledShare !== undefined],
    ['queued', evidence.backlogMs !== undefined],
    ['mostly_idle', evidence.isIdle],
    ['waiting_on_tools', evidence.waitingShare !== undefined],
    ['oversized', isSmaller && !isTight],
  ];
  return holds.filter(([, isSo]) => isSo).map(([finding]) => finding);
}

interface Workers {
  before: number;
  after: number;
}

/**
 * The workers that the window had on average, and as many more or fewer as the advice would bring. A grown worker counts
 * as several.
 */
function averageWorkers(
  evidence: Evidence,
  advised: Setup,
  { createdAtMs }: EnvironmentState,
  { span, now, limits }: Question,
  weighing: Weighing,
): Workers {
  const { workerMs, activity, memory } = evidence;
  const { present } = weighing;
  const elapsedMs = Math.max(1, Math.min(now, span.to.getTime()) - Math.max(createdAtMs, span.from.getTime()));
  const within = ({ minReplicas, maxReplicas }: Setup, workers: number): number =>
    Math.min(maxReplicas, Math.max(minReplicas, workers));
  const workers = within(present, workerMs / elapsedMs);
  const wokenMs = activity.runMs + activity.runs * limits.scaleDownAfterMs;
  const busy = advised.minReplicas < present.minReplicas ? Math.min(workers, wokenMs / elapsedMs) : workers;
  const moreWorkers = Math.max(1, advised.maxReplicas / present.maxReplicas);
  if (!evidence.takesByMemory || workerMs === 0)
    return {
      before: workers,
      after: within(advised, busy * Math.max(moreWorkers, memory.sharing / advised.concurrency)),
    };

  const timesObserved = (setup: Setup): number =>
    (memoryGibHours(setup, evidence, weighing) * 1024 * HOUR_MS) / setup.size.memoryMib / workerMs;
  const againstQueue = evidence.backlogMs === undefined ? 1 : moreWorkers;
  return {
    before: workers * timesObserved(present),
    after: Math.max(advised.minReplicas, busy * Math.max(timesObserved(advised), againstQueue)),
  };
}

function monthlyCost(present: Setup, advised: Setup, workers: Workers): Advice['monthlyCostMicros'] {
  const [priceNow, priceThen] = [present.size.priceMicrosPerHour, advised.size.priceMicrosPerHour];
  if (priceNow === null || priceThen === null) return null;
  return {
    before: Math.round(priceNow * workers.before * HOURS_IN_A_MONTH),
    after: Math.round(priceThen * workers.after * HOURS_IN_A_MONTH),
  };
}
