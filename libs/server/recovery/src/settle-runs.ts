import { copyOf } from '@berthage/catalogue';
import {
  ALONE_AFTER_DEATHS,
  type InterruptedRun,
  type OpenStep,
  type Settlement,
  unknownOutcomeError,
} from '@berthage/runs';
import { type Blame, blame } from './blame';
import { type Circumstances, culpritError, hostPressureError, sharedDeathsError } from './death-errors';
import { isOutOfMemory } from './judge-exit';

const BUDGETS = { oomKills: 3, otherDeaths: 5, deathsWithoutProgress: 10 } as const;

type StepFate = Settlement['steps'][number];

/** What becomes of each run that a worker held when it ended. */
export function settleRuns(death: Circumstances, runs: readonly InterruptedRun[]): Settlement[] {
  const verdict = blame(death.exit.verdict, runs.length);
  return runs.map((run) => settleRun(death, run, verdict));
}

function settleRun(death: Circumstances, run: InterruptedRun, verdict: Blame): Settlement {
  const { id, hasEnded, isExperiment, incidentId, hasHeldCall, openSteps, ...state } = run;
  const steps = openSteps.map((step) => settleStep(death, run, step, verdict));
  const isHeld = hasHeldCall || steps.some(({ status }) => status === 'held');
  const settlement: Settlement = {
    ...state,
    id,
    steps,
    status: isHeld ? 'held' : 'queued',
    error: null,
    charged: false,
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

  // Without side workers, the count of deaths is what makes a worker take the run alone.
  if (death.size === null) {
    const deathsWithoutProgress = run.deathsWithoutProgress + 1;
    if (verdict.kind === 'culprit')
      return charge(death, openSteps, {
        ...settlement,
        deathsWithoutProgress: Math.max(ALONE_AFTER_DEATHS, deathsWithoutProgress),
      });
    if (deathsWithoutProgress < BUDGETS.deathsWithoutProgress) return { ...settlement, deathsWithoutProgress };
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
    // With all that was open settled, nothing is left to try apart. With no step on record, anything may be the cause.
    const isCleared = steps.length > 0 && steps.every(({ status }) => status === 'unknown_outcome');
    const maxSharing = isCleared ? run.ownSharing : Math.min(verdict.nextSharing, run.maxSharing ?? Infinity);
    return { ...marked, suspect: !isCleared, maxSharing };
  }

  const alone = { ...marked, suspect: true, maxSharing: 1 };
  if (isOutOfMemory(death.exit.verdict) && death.mayEscalate && death.largerSize && !isExperiment) {
    return { ...alone, size: copyOf(death.largerSize), ownSharing: 1, escalated: true };
  }
  return charge(death, openSteps, alone);
}

function charge(death: Circumstances, openSteps: readonly OpenStep[], run: Settlement): Settlement {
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

function settleStep(death: Circumstances, run: InterruptedRun, step: OpenStep, verdict: Blame): StepFate {
  const fate = { index: step.index, status: fateOf(step) };
  if (step.policy !== 'unknown_outcome') return { ...fate, cutOffError: null };

  const unknown = unknownOutcomeError(run.id, step, death.incidentId);
  if (verdict.kind !== 'culprit') return { ...fate, cutOffError: unknown };
  const error = culpritError(death, 1, [step], ' The call may have taken effect, so it was not repeated.');
  return { ...fate, cutOffError: { ...error, fixes: [...error.fixes, ...unknown.fixes] } };
}
