import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { RunLink } from '../incidents/run-link';
import { Logs, NEWEST_LINES } from '../ui/logs';

export function DeploymentLogs({ deploymentId }: { deploymentId: string }): ReactNode {
  return (
    <Logs
      query={useApi('listDeploymentLogs', { deploymentId, query: NEWEST_LINES })}
      empty="Its workers have printed nothing."
      authorOf={({ runId }) => runId && <RunLink id={runId} />}
    />
  );
}
