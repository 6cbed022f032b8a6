import type { ReactNode } from 'react';
import { RunLink } from '../incidents/run-link';
import { Logs } from '../ui/logs';

export function DeploymentLogs({ deploymentId }: { deploymentId: string }): ReactNode {
  return (
    <Logs
      list="listDeploymentLogs"
      request={{ deploymentId }}
      empty="Its workers have printed nothing."
      authorOf={({ runId }) => runId && <RunLink id={runId} />}
    />
  );
}
