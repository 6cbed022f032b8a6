import type { BulkAction, BulkPreview } from './bulk-actions';
import { countOf } from './format';

const DONE = { retry: 'retried', cancel: 'cancelled' };

export function describeBulkPreview({ action, total, matched, isCapped }: BulkPreview): string {
  if (total === 0 && !isCapped) return `No run that matches can be ${DONE[action]}.`;
  const headline = `${isCapped ? 'At least ' : ''}${countOf(total, 'run')} will be ${DONE[action]}.`;
  if (isCapped) return `${headline} Only the first ${countOf(matched, 'run')} were counted.`;
  return matched === total
    ? headline
    : `${headline} ${countOf(matched, 'run')} match, but a child goes on through the retry of its parent.`;
}

export function describeBulkProgress({ action, status, done, total, isCapped, skippedCount }: BulkAction): string {
  const outOf = status === 'completed' || isCapped ? '' : ` of ${total.toLocaleString('en-US')}`;
  const skipped = skippedCount === 0 ? '' : `, ${skippedCount.toLocaleString('en-US')} skipped`;
  return `${countOf(done, 'run')}${outOf} ${DONE[action]}${skipped}.`;
}
