import type { RecoveryPolicy } from '@berthage/contracts';

/** An unsafe call is one that Berthage never repeats by itself. */
export function isUnsafe({ policy }: { policy: RecoveryPolicy | null }): boolean {
  return policy === 'unknown_outcome' || policy === 'hold';
}
