import { requestAbove, runsAbove, withHeadroom } from '@berthage/capacity';
import { availableSizes, copyOf, findSize, sameNumbers } from '@berthage/catalogue';
import type { Advice, Diagnosis, Setup } from '@berthage/contracts';
import { type EnvironmentState, presentSize, projectNeed, type ProjectState } from '@berthage/deployments';
import type { Tallies } from '../usage/tallies.store';
import { type Span, toTimestamps } from '../usage/window';
import { chooseSetup, type Choices } from './choose-setup';
import { type Evidence, weighEvidence } from './evidence';
import { explain } from './explain';
import { planSetup } from './plan-setup';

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
  question: Question,
): Advice {
  const { headroom, limits } = question;
  const { concurrency, minReplicas, maxReplicas } = environment.settings;
  const running = presentSize(state, environment);
  const entry = findSize(state.catalogue, running.name);
  // A price that was set after the deployment is the one that counts.
  const size = copyOf(entry && sameNumbers(entry, running) ? entry : running);
  const present: Setup = { size, concurrency, minReplicas, maxReplicas };

  const evidence = weighEvidence(tallies, present);
  const choice = chooseSetup(evidence, {
    present,
    sizes: availableSizes(state.catalogue).map(copyOf),
    headroom,
    limits,
    fitsQuota: (setup) => planSetup(state, environment.name, present, setup).fits,
  });
  const advised = choice.setup ?? present;
  const { fixes, fits, after } = planSetup(state, environment.name, present, advised);
  const { peaks, memory } = evidence;
  const neededMemoryMib = withHeadroom(memory.peakWith(memory.sharing), headroom) || null;
  const findings = diagnose(evidence, present, advised, neededMemoryMib ?? 0);

  const advice: Omit<Advice, 'reasons'> = {
    projectId: state.id,
    environment: environment.name,
    ...toTimestamps(question.span),
    headroom,
    diagnosis: findings[0] ?? 'right_sized',
    findings: findings.length > 0 ? findings : ['right_sized'],
    ...advised,
    size: choice.setup?.size ?? null,
    present,
    neededMemoryMib,
    neededRequestMib: evidence.isEnough ? requestAbove(peaks.p95Mib) : null,
    peaks: {
      ...peaks,
      kills: evidence.kills,
      abovePresent: runsAbove(tallies.peaks, size.memoryMib),
      aboveAdvised: choice.setup ? runsAbove(tallies.peaks, advised.size.memoryMib) : null,
    },
    activity: evidence.activity,
    quota: { limit: state.quota, before: projectNeed(state), after, fits },
    monthlyCostMicros: monthlyCost(evidence, present, advised, environment, question),
    fixes,
  };
  return { ...advice, reasons: explain(advice, evidence, choice, environment.escalationSize) };
}

function diagnose(evidence: Evidence, present: Setup, advised: Setup, neededMib: number): Diagnosis[] {
  const wasKilled = evidence.killedAtMib !== undefined;
  const isTight = neededMib > present.size.memoryMib;
  const isSmaller = (['memoryMib', 'memoryRequestMib', 'cpuMillis'] as const).some(
    (figure) => advised.size[figure] < present.size[figure],
  );
  const holds: [Diagnosis, boolean][] = [
    ['out_of_memory', wasKilled],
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

/** Takes the workers that the window had on average, and as many more or fewer as the advice would bring. */
function monthlyCost(
  { workerMs, activity, memory }: Evidence,
  present: Setup,
  advised: Setup,
  { createdAtMs }: EnvironmentState,
  { span, now, limits }: Question,
): Advice['monthlyCostMicros'] {
  const elapsedMs = Math.max(1, Math.min(now, span.to.getTime()) - Math.max(createdAtMs, span.from.getTime()));
  const within = ({ minReplicas, maxReplicas }: Setup, workers: number): number =>
    Math.min(maxReplicas, Math.max(minReplicas, workers));
  const workers = within(present, workerMs / elapsedMs);
  const wokenMs = activity.runMs + activity.runs * limits.scaleDownAfterMs;
  const busy = advised.minReplicas < present.minReplicas ? Math.min(workers, wokenMs / elapsedMs) : workers;
  const growth = Math.max(1, memory.sharing / advised.concurrency, advised.maxReplicas / present.maxReplicas);

  const [priceNow, priceThen] = [present.size.priceMicrosPerHour, advised.size.priceMicrosPerHour];
  if (priceNow === null || priceThen === null) return null;
  return {
    before: Math.round(priceNow * workers * HOURS_IN_A_MONTH),
    after: Math.round(priceThen * within(advised, busy * growth) * HOURS_IN_A_MONTH),
  };
}
