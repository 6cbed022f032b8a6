import { rawMembers, type Run, type StepSummary } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useAll, useWithText } from '../api/hooks';
import { useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { TextArea } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Section } from '../ui/page';
import { Payload, typedJson } from '../ui/payload';
import { When } from '../ui/text';

/** It always names the wait, so that an answer which comes late never goes to the next question. */
export function SignalButton({ runId, step: { id: stepId, name } }: { runId: string; step: StepSummary }): ReactNode {
  return (
    <FormButton
      label="Send signal"
      title={`Send the signal ${name}`}
      look="primary"
      send={(typed, api) =>
        api.call('signalRun', {
          runId,
          body: { name, stepId, value: typedJson(typed.optional('value'), 'The value') },
        })
      }
    >
      <Question runId={runId} stepId={stepId} />
      <TextArea label="Value" name="value" hint="JSON, or nothing." />
    </FormButton>
  );
}

function Question({ runId, stepId }: { runId: string; stepId: string }): ReactNode {
  return (
    <Loaded query={useWithText('getStep', { runId, stepId }, () => true)}>
      {({ body, text }) =>
        body.input !== null && (
          <div className="stack tight">
            <h3>The run asks about</h3>
            <Payload label="Input of the wait" json={rawMembers(text).get('input')} />
          </div>
        )
      }
    </Loaded>
  );
}

export function isOpenSignal({ kind, status }: StepSummary): boolean {
  return kind === 'signal' && status === 'waiting';
}

const NEWEST_STEPS = 1000;
const SHOWN = 10;

/** The questions among a run's newest steps. Any other can be answered from its row in the timeline. */
export function OpenSignals({ run: { id: runId, stepCount } }: { run: Run }): ReactNode {
  const { can } = useProject();
  const query = { cursor: stepCount > NEWEST_STEPS ? String(stepCount - NEWEST_STEPS - 1) : undefined };
  return (
    <Section title="Needs a signal">
      <Loaded query={useAll('listSteps', { runId, query })}>
        {(steps) => (
          <ul className="card list">
            {steps
              .filter(isOpenSignal)
              .slice(0, SHOWN)
              .map((step) => (
                <li key={step.id} className="apart">
                  <span className="wrapped">
                    <strong>{step.name}</strong>{' '}
                    <span className="muted">
                      times out <When at={step.wakeAt} />
                    </span>
                  </span>
                  {can('run') && <SignalButton runId={runId} step={step} />}
                </li>
              ))}
          </ul>
        )}
      </Loaded>
    </Section>
  );
}
