import type { Rows } from '@berthage/platform';
import { isUnsafe } from '../recovery-policy';

export type RecordedStep = Pick<
  Rows.Step,
  'index' | 'position' | 'calledAfter' | 'kind' | 'name' | 'key' | 'policy' | 'status'
>;

export interface RetryPlan {
  keep: RecordedStep[];
  /** Unsafe calls that have lost their place in the journal. If the retry makes one again, it gets the earlier outcome. */
  carry: RecordedStep[];
}

/**
 * Which of a run's steps its retry starts from. The step that ended it runs again, as do safe steps that failed beside
 * it. What was called after its result may rest on that result, and is dropped. A call of unknown outcome runs again
 * only with `repeatUnknown`. A child that failed is dropped, and so continued, unless a step that is kept may rest on its failure.
 */
export function planRetry(steps: readonly RecordedStep[], endedBy: number | null, repeatUnknown: boolean): RetryPlan {
  const lastSeen = steps.reduce((latest, { calledAfter }) => Math.max(latest, calledAfter), 0);
  const ending = steps.find(
    ({ index, status }) =>
      index === endedBy && (status === 'failed' || (status === 'unknown_outcome' && repeatUnknown)),
  );
  const endingAt = ending?.position ?? Infinity;
  const follows = ({ calledAfter }: RecordedStep): boolean => calledAfter >= endingAt;
  const began = steps.filter(({ status }) => !['running', 'interrupted', 'waiting', 'decided'].includes(status));
  const isInDoubt = ({ status }: RecordedStep): boolean => status !== 'completed' && status !== 'failed';

  const isKept = (step: RecordedStep): boolean => {
    if (step === ending || follows(step)) return false;
    if (step.status === 'failed') return isUnsafe(step) || (step.position ?? 0) < endingAt;
    // A call of unknown outcome that the workflow caught and went on from stays unknown, since later steps rest on
    // that.
    return !(isInDoubt(step) && repeatUnknown) || (step.position ?? Infinity) <= lastSeen;
  };
  const kept = began.filter(isKept);
  const isFailedChild = ({ kind, status }: RecordedStep): boolean => kind === 'child' && status === 'failed';
  const lastSeenByKept = kept.reduce(
    (latest, step) => (isFailedChild(step) ? latest : Math.max(latest, step.calledAfter)),
    0,
  );
  return {
    keep: kept.filter((step) => !isFailedChild(step) || (step.position ?? 0) <= lastSeenByKept),
    carry: began.filter((step) => follows(step) && isUnsafe(step) && !(isInDoubt(step) && repeatUnknown)),
  };
}
