import { copyOf } from '@berthage/catalogue';
import {
  ALONE_AFTER_DEATHS,
  type InterruptedRun,
  type OpenStep,
  type Settlement,
  unknownOutcomeError,
} from '@berthage/runs';
import { type Blame, blame } from './blame';
import {
  type DeathContext,
  culpritError,
  hostPressureError,
  askedForMoreThanAnySize,
  sharedDeathsError,
} from './death-errors';
import { isOutOfMemory } from './judge-exit';

const BUDGETS = { oomKills: 3, otherDeaths: 5, deathsWithoutProgress: 10 } as const;

type StepFate = Settlement['steps'][number];

/** What becomes of each run that a worker held when it ended. */
export function settleRuns(death: DeathContext, runs: readonly InterruptedRun[]): Settlement[] {
  const verdict = blame(death.exit.verdict, runs.length, death.diagnosis?.hadLeftovers);
  return runs.map((run) => settleRun(death, run, verdict));
}

function settleRun(death: DeathContext, run: InterruptedRun, verdict: Blame): Settlement {
  const { id, attempt, hasEnded, isExperiment, incidentId, hasHeldCall, openSteps, ...state } = run;
  const steps = openSteps.map((step) => settleStep(death, run, step, verdict));
  const isHeld = hasHeldCall || steps.some(({ status }) => status === 'held');
  const settlement: Settlement = {
    ...state,
    id,
    steps,
    status: isHeld ? 'held' : 'queued',
    error: null,
    charged: false,
    ownMemoryMib: death.diagnosis?.ownMemoryMib[id] ?? null,
  };
  if (hasEnded) return { ...settlement, status: 'unchanged' };

  if (verdict.kind === 'nobody') {
    if (death.exit.verdict !== 'host_pressure') return settlement;
    const deathsWithoutProgress = run.deathsWithoutProgress + 1;
    if (deathsWithoutProgress < BUDGETS.deathsWithoutProgress) return { ...settlement, deathsWithoutProgress };
    return {
      ...settlement,
      deathsWithoutProgress,
      status: 'failed',
      error: hostPressureError(death, deathsWithoutProgress),
    };
  }

  const isHog = death.diagnosis?.hogs.includes(id) === true;
  const isWide = isHog && death.diagnosis?.cause === 'wide_run';
  if (isWide) settlement.maxOpenSteps = narrowed(death, run);

  // A customer-hosted environment has no side workers. There, a high enough count of deaths is what makes a worker take
  // the run alone.
  if (death.size === null) {
    const deathsWithoutProgress = run.deathsWithoutProgress + 1;
    const alone = { ...settlement, deathsWithoutProgress: Math.max(ALONE_AFTER_DEATHS, deathsWithoutProgress) };
    if (isWide) return { ...alone, deathsWithoutProgress: Math.max(ALONE_AFTER_DEATHS, run.deathsWithoutProgress) };
    if (verdict.kind === 'culprit') return charge(death, openSteps, alone);
    if (deathsWithoutProgress < BUDGETS.deathsWithoutProgress)
      return isHog ? alone : { ...settlement, deathsWithoutProgress };
    return {
      ...settlement,
      deathsWithoutProgress,
      status: 'failed',
      error: sharedDeathsError(death, deathsWithoutProgress),
    };
  }

  const unrepeated = openSteps.filter((step) => fateOf(step) !== 'interrupted').map(({ name }) => name);
  const marked = { ...settlement, soloTools: [...new Set([...run.soloTools, ...unrepeated])] };
  if (verdict.kind === 'suspects') {
    // If every open step was an unsafe call, none will run again, so there is nothing to try apart and the run is
    // cleared. A run with no step on record stays a suspect, since any of its code may be the cause.
    const isCleared = steps.length > 0 && steps.every(({ status }) => status === 'unknown_outcome');
    if (isCleared) return { ...marked, suspect: false, maxSharing: run.ownSharing };
    if (isHog) return { ...marked, suspect: true, maxSharing: 1 };
    // The estimate may be wrong, so the run stays a suspect, and is halved with the others if it is in a second death.
    if (clearsNeighbours(death) && !run.sentBack)
      return { ...marked, suspect: true, sentBack: true, maxSharing: run.ownSharing };
    return { ...marked, suspect: true, maxSharing: Math.min(verdict.nextSharing, run.maxSharing ?? Infinity) };
  }

  const alone = { ...marked, suspect: true, maxSharing: 1 };
  if (isWide) return alone;
  const needsMore = isOutOfMemory(death.exit.verdict) && !askedForMoreThanAnySize(death);
  if (needsMore && death.mayEscalate && death.largerSize && !isExperiment) {
    return { ...alone, size: copyOf(death.largerSize), ownSharing: 1, escalated: true };
  }
  return charge(death, openSteps, alone);
}

/** Whether the evidence points away from the runs that it does not name. */
function clearsNeighbours({ diagnosis }: DeathContext): boolean {
  if (diagnosis === undefined) return false;
  return diagnosis.hogs.length > 0 || diagnosis.cause === 'crowding' || diagnosis.cause === 'leak';
}

/**
 * The run's new limit on open steps: half as many as were open. It is always lower than the last limit, so the halving
 * ends.
 */
function narrowed({ diagnosis }: DeathContext, { id, openSteps, maxOpenSteps }: InterruptedRun): number {
  const reported = diagnosis?.autopsy?.runs.find(({ runId }) => runId === id)?.openSteps ?? 0;
  const open = Math.min(Math.max(reported, openSteps.length), maxOpenSteps ?? Infinity);
  return Math.max(1, Math.floor(open / 2));
}

function charge(death: DeathContext, openSteps: readonly OpenStep[], run: Settlement): Settlement {
  const budget = isOutOfMemory(death.exit.verdict) ? 'oomKills' : 'otherDeaths';
  const charged = { ...run, charged: true, [budget]: run[budget] + 1 };
  if (charged[budget] < BUDGETS[budget]) return charged;
  return { ...charged, status: 'failed', error: culpritError(death, charged[budget], openSteps) };
}

function fateOf({ policy, hasCheck }: OpenStep): StepFate['status'] {
  if (hasCheck) return 'awaiting_check';
  if (policy === 'unknown_outcome') return 'unknown_outcome';
  return policy === 'hold' ? 'held' : 'interrupted';
}

function settleStep(death: DeathContext, run: InterruptedRun, step: OpenStep, verdict: Blame): StepFate {
  const fate = { index: step.index, status: fateOf(step) };
  if (step.policy !== 'unknown_outcome') return { ...fate, cutOffError: null };

  const unknown = unknownOutcomeError(run.id, step, death.incidentId);
  if (verdict.kind !== 'culprit') return { ...fate, cutOffError: unknown };
  const error = culpritError(death, 1, [step], ' The call may have taken effect, so it was not repeated.');
  return { ...fate, cutOffError: { ...error, fixes: [...error.fixes, ...unknown.fixes] } };
}
