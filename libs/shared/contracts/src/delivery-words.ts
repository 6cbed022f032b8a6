import { countOf } from './format';
import type { WebhookDelivery } from './webhooks';

const GONE = 410;

/** `pending` is told apart here: a delivery whose last try failed is `retrying`, and `note` says how often that has happened. */
export function describeDelivery({ status, attempts }: WebhookDelivery): { state: string; note: string } {
  const lastSuccess = attempts.findLastIndex(({ responseStatus }) => Math.floor((responseStatus ?? 0) / 100) === 2);
  const failures = attempts.length - 1 - lastSuccess;
  if (status === 'delivered' || failures === 0) return { state: status, note: '' };
  if (status === 'pending') return { state: 'retrying', note: `Failed ${countOf(failures, 'time')}.` };
  const why = attempts.at(-1)?.responseStatus === GONE ? 'the answer 410 Gone' : countOf(failures, 'failure');
  return { state: status, note: `Given up after ${why}.` };
}
