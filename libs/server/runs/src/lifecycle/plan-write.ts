import type { AttemptEnd, AttemptWrite, RunError, StepRecord } from '@berthage/contracts';
import type { Rows } from '@berthage/platform';
import { isUnsafe } from '../recovery-policy';
import { runError } from '../run-error';
import type { StoredRunStatus } from '../run-status';
import { canMove, type StatusAfter } from './run-lifecycle';

export type JournaledStep = Pick<Rows.Step, 'index' | 'status' | 'position' | 'attempt' | 'cutOffError'>;

/** What the rules need to know of a run and its worker, as they stand before a write. */
export interface RunBeforeWrite {
  status: StoredRunStatus;
  attempt: number;
  suspect: boolean;
  soloTools: string[];
  maxSharing: number | null;
  ownSharing: number | null;
  /** It has begun its steps, or it is an experiment, a retry or a child, which are given their code. */
  mustKeepItsCode: boolean;
  /** The steps that have no result yet and are not waits, and those that the write names. */
  steps: JournaledStep[];
  /** It has failed with `JOURNAL_TOO_LARGE`. */
  isJournalFull?: boolean;
  workerIsReady: boolean;
  workerSharing: number | null;
}

export interface WritePlan {
  /** The steps to store. */
  steps: StepRecord[];
  /** Unsafe calls that must not start on this worker. They are not stored. */
  declined: number[];
  notice?: 'CANCEL' | 'HAND_OVER';
  /** Set if the run becomes a suspect, or stops being one. */
  suspicion?: { suspect: boolean; maxSharing: number | null };
  /** Set if the write ends the attempt. */
  endReason?: 'finished' | 'planned';
  /** Set if the write moves the run. */
  status?: StatusAfter<'finish' | 'release' | 'wait'>;
  output?: string;
  error?: RunError;
  mayTakeNewerCode?: boolean;
}

type Write = Pick<AttemptWrite, 'steps' | 'end'>;

/** Decides what a worker's write does to its run, and what the worker is told in return. */
export function planWrite(run: RunBeforeWrite, { steps: reported, end }: Write): WritePlan {
  const declined = reported.filter((step) => mustDecline(run, step)).map(({ index }) => index);
  const steps = stepsToStore(run, reported, declined);
  return { steps, declined, ...(end ? planEnd(run, steps, end) : planGoingOn(run, steps, declined)) };
}

/** A full journal takes no new step. It still takes the results of open ones, since a retry needs to know what they did. */
function stepsToStore(run: RunBeforeWrite, reported: StepRecord[], declined: number[]): StepRecord[] {
  if (declined.length === 0 && !run.isJournalFull) return reported;
  const [stored, left] = [new Set(run.steps.map(({ index }) => index)), new Set(declined)];
  return reported.filter(({ index }) => !left.has(index) && (!run.isJournalFull || stored.has(index)));
}

/**
 * An unsafe call cannot be repeated, so it starts only where it is unlikely to be cut off or to cut others off: not in a
 * run that has been aborted, not on a worker that is leaving, and not beside other runs if it may have caused a kill.
 */
function mustDecline(run: RunBeforeWrite, step: StepRecord): boolean {
  if (step.status !== 'running' || !isUnsafe(step)) return false;
  // A start that this attempt has already stored is a repeated request, and gets the same answer as the first.
  const stored = run.steps.find(({ index }) => index === step.index);
  if (stored?.attempt === run.attempt && stored.status !== 'decided') return false;
  const mustBeAlone = run.suspect || run.soloTools.includes(step.name);
  return run.status !== 'running' || !run.workerIsReady || (mustBeAlone && run.workerSharing !== 1);
}

function planGoingOn(run: RunBeforeWrite, steps: StepRecord[], declined: number[]): Partial<WritePlan> {
  if (run.status !== 'running') return { notice: 'CANCEL' };
  if (declined.length > 0)
    return { notice: 'HAND_OVER', ...(run.workerIsReady && { suspicion: { suspect: true, maxSharing: 1 } }) };

  // A suspect that has finished all it began is cleared. With no step open, moving it holds nothing up.
  const isCleared = run.suspect && settlesAStep(run, steps) && openStepsAfter(run, steps).length === 0;
  const maxSharing = isCleared ? run.ownSharing : run.maxSharing;
  const belongsHere = run.workerIsReady && run.maxSharing === run.workerSharing && maxSharing === run.workerSharing;
  return {
    ...(isCleared && { suspicion: { suspect: false, maxSharing } }),
    ...(!belongsHere && { notice: 'HAND_OVER' }),
  };
}

function planEnd(run: RunBeforeWrite, steps: StepRecord[], end: AttemptEnd): Partial<WritePlan> {
  // An aborted run keeps the status that it was given. Its worker only lets go of it.
  if (!canMove('finish', run.status)) return { endReason: 'planned' };
  switch (end.outcome) {
    case 'completed':
      return { endReason: 'finished', status: 'completed', output: end.output };
    case 'failed':
      return { endReason: 'finished', status: 'failed', error: errorOf(run, end) };
    case 'released':
    case 'waiting':
      if (openStepsAfter(run, steps).some(({ status }) => status === 'held'))
        return { endReason: 'planned', status: 'held' };
      if (end.outcome === 'waiting') return { endReason: 'planned', status: 'waiting', ...clearedAtWait(run) };
      return { endReason: 'planned', status: 'queued', mayTakeNewerCode: !run.mustKeepItsCode && steps.length === 0 };
  }
}

/** A suspect that has nothing open but waits has finished all it began, so it does not wake on a side worker. */
function clearedAtWait({ suspect, ownSharing }: RunBeforeWrite): Partial<WritePlan> {
  return suspect ? { suspicion: { suspect: false, maxSharing: ownSharing } } : {};
}

/** If the workflow let a cut-off call's unknown outcome escape, the run fails with what recovery noted about that call. */
function errorOf(run: RunBeforeWrite, end: Extract<AttemptEnd, { outcome: 'failed' }>): RunError {
  const cause = run.steps.find(({ index }) => index === end.stepIndex);
  if (cause?.status === 'unknown_outcome' && cause.cutOffError !== null)
    return JSON.parse(cause.cutOffError) as RunError;
  return runError(end.code, end.message, { stack: end.stack ?? null, stepId: end.stepIndex?.toString() ?? null });
}

/** A step that has its result is never written over, so a late copy of a write changes nothing. */
function effectiveSteps(run: RunBeforeWrite, steps: StepRecord[]): StepRecord[] {
  const settled = new Set(run.steps.filter(({ position }) => position !== null).map(({ index }) => index));
  return steps.filter(({ index }) => !settled.has(index));
}

function settlesAStep(run: RunBeforeWrite, steps: StepRecord[]): boolean {
  return effectiveSteps(run, steps).some(({ position }) => position !== undefined);
}

function openStepsAfter(run: RunBeforeWrite, steps: StepRecord[]): Pick<JournaledStep, 'status'>[] {
  const written = new Set(steps.map(({ index }) => index));
  return [
    ...run.steps.filter(({ index, position }) => position === null && !written.has(index)),
    ...effectiveSteps(run, steps).filter(({ position }) => position === undefined),
  ];
}

/**
 * Nearly every write comes from a healthy run on a ready worker, so it is planned on that assumption without reading the
 * run, and the statement that applies it checks the assumption. Undefined if the plan would depend on the run's journal.
 */
export function assumeHealthyRun(
  { end }: Write,
  attempt: number,
  workerSharing: number | null,
): RunBeforeWrite | undefined {
  if (end?.outcome === 'released' || (end?.outcome === 'failed' && end.stepIndex !== undefined)) return undefined;
  return {
    status: 'running',
    attempt,
    suspect: false,
    soloTools: [],
    maxSharing: workerSharing,
    ownSharing: workerSharing,
    mustKeepItsCode: true,
    steps: [],
    workerIsReady: true,
    workerSharing,
  };
}
