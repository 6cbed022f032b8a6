import type { Run } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { useProject } from '../project/context';
import { Loaded } from '../ui/loaded';
import { Section } from '../ui/page';
import { ResolveButton } from './run-actions';

const SHOWN = 10;

/** At the top of the page, wherever these calls are among the run's steps. */
export function HeldCalls({ run: { id: runId } }: { run: Run }): ReactNode {
  const { can } = useProject();
  const held = useApi('listSteps', { runId, query: { status: 'held', previews: true, limit: SHOWN } });
  return (
    <Section
      title="Needs a decision"
      lead="A call was cut off, and may or may not have taken effect. The run waits until someone says which."
    >
      <Loaded query={held}>
        {({ items, nextCursor }) => (
          <ul className="card list urgent">
            {items.map((step) => (
              <li key={step.id} className="apart">
                <span className="wrapped">
                  <strong>{step.name}</strong> <span className="muted">step {step.id}</span>
                  <small>
                    <code>{step.inputPreview}</code>
                  </small>
                </span>
                {can('run') && <ResolveButton runId={runId} step={step} />}
              </li>
            ))}
            {nextCursor !== null && (
              <li className="muted">More calls are held. They show here as these are resolved.</li>
            )}
          </ul>
        )}
      </Loaded>
    </Section>
  );
}
