import type { Rows } from '@berthage/platform';
import { isUnsafe } from '../recovery-policy';

export type RecordedStep = Pick<Rows.Step, 'index' | 'position' | 'calledAfter' | 'name' | 'key' | 'policy' | 'status'>;

export interface RetryPlan {
  keep: RecordedStep[];
  /** Unsafe calls that have lost their place in the journal. If the retry makes one again, it gets the earlier outcome. */
  carry: RecordedStep[];
}

/**
 * Which of a run's steps its retry starts from. The step that ended it runs again, as do safe steps that failed beside
 * it. What was called after its result may rest on that result, and is dropped. A call of unknown outcome runs again
 * only with `repeatUnknown`.
 */
export function planRetry(steps: readonly RecordedStep[], endedBy: number | null, repeatUnknown: boolean): RetryPlan {
  const lastSeen = steps.reduce((latest, { calledAfter }) => Math.max(latest, calledAfter), 0);
  const ending = steps.find(
    ({ index, status }) =>
      index === endedBy && (status === 'failed' || (status === 'unknown_outcome' && repeatUnknown)),
  );
  const endingAt = ending?.position ?? Infinity;
  const follows = ({ calledAfter }: RecordedStep): boolean => calledAfter >= endingAt;
  const began = steps.filter(({ status }) => status !== 'running' && status !== 'interrupted');
  const isInDoubt = ({ status }: RecordedStep): boolean => status !== 'completed' && status !== 'failed';

  const isKept = (step: RecordedStep): boolean => {
    if (step === ending || follows(step)) return false;
    if (step.status === 'failed') return isUnsafe(step) || (step.position ?? 0) < endingAt;
    // One that the workflow caught and went on from stays unknown, since later steps rest on that.
    return !(isInDoubt(step) && repeatUnknown) || (step.position ?? Infinity) <= lastSeen;
  };
  return {
    keep: began.filter(isKept),
    carry: began.filter((step) => follows(step) && isUnsafe(step) && !(isInDoubt(step) && repeatUnknown)),
  };
}
