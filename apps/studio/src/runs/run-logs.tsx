import type { Run } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Logs } from '../ui/logs';
import { Section } from '../ui/page';

/** It goes on asking after the run's end, since the last lines are stored a little later. */
export function RunLogs({ run }: { run: Run }): ReactNode {
  return (
    <Section title="Logs">
      <Logs
        list="listRunLogs"
        request={{ runId: run.id }}
        empty="No lines are stored for this run."
        authorOf={({ stepId }) => stepId && `step ${stepId}`}
      />
    </Section>
  );
}
