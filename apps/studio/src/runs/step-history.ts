import { countOf, type StepSummary } from '@berthage/contracts';

/** What recovery did with a step. `attempts` is how many the run has had. */
export function historyOf({ status, attempt, interruptions, settledBy }: StepSummary, attempts: number): string {
  const cutOff = `cut off ${interruptions === 1 ? 'once' : countOf(interruptions, 'time')}`;
  if (attempt === 0) {
    const isInDoubt = status !== 'completed' && status !== 'failed';
    return isInDoubt ? 'cut off in the run before: it may have taken effect' : 'kept from the run before';
  }
  if (status === 'unknown_outcome') return 'cut off and not repeated: it may have taken effect';
  if (status === 'held') return 'cut off: it may have taken effect';
  if (settledBy === 'check') return 'cut off, then confirmed by its check';
  if (settledBy === 'resolution') return 'cut off, then resolved';

  const isSettled = status === 'completed' || status === 'failed';
  const wasRepeated = isSettled || status === 'running' || interruptions > 1;
  return [
    interruptions > 0 && (wasRepeated ? `${cutOff}, and repeated` : cutOff),
    isSettled &&
      attempt < attempts &&
      `replayed ${attempts - attempt === 1 ? 'once' : countOf(attempts - attempt, 'time')}, not run again`,
  ]
    .filter(Boolean)
    .join('; ');
}
