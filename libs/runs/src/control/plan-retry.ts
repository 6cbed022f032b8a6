import type { Rows } from '@berthage/platform';

export type RecordedStep = Pick<Rows.Step, 'index' | 'position' | 'calledAfter' | 'name' | 'policy' | 'status'>;

export interface RetryPlan {
  keep: RecordedStep[];
  /** Unsafe calls that were made after the step that runs again, and so might be made a second time. */
  wouldRepeat: RecordedStep[];
}

/**
 * Which of a run's steps its retry starts from. The step that ended it runs again, and whatever the workflow did on
 * seeing that step's result is dropped with it. A call of unknown outcome runs again only with `repeatUnknown`.
 */
export function planRetry(steps: readonly RecordedStep[], endedBy: number | null, repeatUnknown: boolean): RetryPlan {
  const lastSeen = steps.reduce((latest, { calledAfter }) => Math.max(latest, calledAfter), 0);
  const ending = steps.find(
    ({ index, status }) =>
      index === endedBy && (status === 'failed' || (status === 'unknown_outcome' && repeatUnknown)),
  );
  const follows = ({ calledAfter }: RecordedStep): boolean => calledAfter >= (ending?.position ?? Infinity);

  const isKept = (step: RecordedStep): boolean => {
    if (step === ending || follows(step) || step.status === 'running' || step.status === 'interrupted') return false;
    if (step.status === 'completed' || step.status === 'failed' || !repeatUnknown) return true;
    // The workflow caught this one and went on, so later steps rest on its being unknown.
    return (step.position ?? Infinity) <= lastSeen;
  };
  const mayHaveActed = ({ policy, status }: RecordedStep): boolean =>
    (policy === 'unknown_outcome' || policy === 'hold') && status !== 'running' && status !== 'interrupted';
  return { keep: steps.filter(isKept), wouldRepeat: steps.filter((step) => follows(step) && mayHaveActed(step)) };
}
