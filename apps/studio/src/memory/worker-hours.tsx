import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { useProject } from '../project/context';
import { Loaded } from '../ui/loaded';
import { Facts, Section } from '../ui/page';

export function WorkerHours({ environment }: { environment: string }): ReactNode {
  const usage = useApi('getUsage', { projectId: useProject().projectId, environment }, { everyMs: 30_000 });
  return (
    <Section
      title="Worker-hours"
      lead="Over 7 days. What waiting saved is the places on workers that waiting runs gave up."
    >
      <Loaded query={usage}>
        {({ workers, activity }) => (
          <div className="card">
            <Facts
              of={{ Used: workers.workerHours.toFixed(2), 'Saved by waiting': activity.savedWorkerHours.toFixed(2) }}
            />
          </div>
        )}
      </Loaded>
    </Section>
  );
}
