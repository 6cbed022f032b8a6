import { Problem } from '@berthage/platform';

export function workerIsGone(): Problem {
  return new Problem(
    'UNAUTHENTICATED',
    'This token belongs to no live worker. "berthage env workers --status exited" says why one ended.',
  );
}
