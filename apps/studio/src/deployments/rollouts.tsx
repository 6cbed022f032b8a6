import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';

const EVERY_MS = 500;

interface Started {
  environment: string;
  deploymentId: string | null;
}

/** Follows each rollout that a change began to its end. `ifFailed` says what a failure leaves behind in that environment. */
export function Rollouts<Change extends Started>({
  changes,
  ifFailed,
}: {
  changes: readonly Change[];
  ifFailed: (change: Change) => string;
}): ReactNode {
  return changes.map(
    (change) =>
      change.deploymentId !== null && (
        <Rollout key={change.environment} deploymentId={change.deploymentId} ifFailed={ifFailed(change)} />
      ),
  );
}

function Rollout({ deploymentId, ifFailed }: { deploymentId: string; ifFailed: string }): ReactNode {
  const query = useApi(
    'getDeployment',
    { deploymentId },
    { everyMs: ({ status }) => status === 'rolling_out' && EVERY_MS },
  );
  return (
    <Loaded query={query}>
      {({ environment, status, activatedAt, waitingFor, error, notes }) => {
        const [tone, words] =
          status === 'rolling_out'
            ? (['plain', `Rolling out. It goes on if you close this. ${waitingFor ?? ''}`] as const)
            : activatedAt !== null
              ? (['good', `The new workers have taken over. ${notes.join(' ')}`] as const)
              : error
                ? (['bad', `The rollout failed. ${error.message}`] as const)
                : (['warn', `The rollout was ${status} before it ended.`] as const);
        return (
          <Notice tone={tone}>
            <p>
              <strong>{environment}:</strong> {words}
            </p>
            {error && <p>{ifFailed}</p>}
            <Link href={`/deployments/${deploymentId}`}>See the rollout to {environment}</Link>
          </Notice>
        );
      }}
    </Loaded>
  );
}
