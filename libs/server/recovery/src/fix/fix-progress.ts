import { countOf, type FixProgress, type RunStatus } from '@berthage/contracts';
import type { FixRecord } from './fixes.store';

/** A run that an incident failed, or its latest retry if it has one. */
export interface FailedLine {
  id: string;
  /** The run that the incident failed. */
  firstId: string;
  status: RunStatus;
}

export function progressOf(fix: FixRecord, lines: readonly FailedLine[]): FixProgress {
  const { deploymentId, skipped } = fix;
  const retries = lines
    .filter(({ id, firstId }) => id !== firstId)
    .map(({ id, firstId, status }) => ({ id, retryOf: firstId, status }));
  const at = (status: FixProgress['status'], error: string | null = null): FixProgress => ({
    status,
    requestedAt: fix.requestedAt.toISOString(),
    deploymentId,
    error,
    retries,
    skipped,
  });
  if (fix.isWaiting) return at('rolling_out');
  if (fix.error !== null) return at('failed', fix.error);

  const left = lines.filter(({ status }) => status !== 'completed');
  if (left.some(({ status }) => status !== 'failed' && status !== 'cancelled')) return at('retrying');
  return left.length === 0
    ? at('completed')
    : at(
        'failed',
        `${left.length} of ${countOf(lines.length, 'failed run')} did not complete. "berthage runs show ${left[0]?.id}" says why.`,
      );
}
