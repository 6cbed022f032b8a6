import { rawMembers, type StepSummary } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useWithText } from '../api/hooks';
import { Outcome } from '../ui/dialog';
import { Loaded } from '../ui/loaded';
import { Facts } from '../ui/page';
import { Payload } from '../ui/payload';
import { Badge, durationBetween, When, wordsFor } from '../ui/text';

export function policyOf({ kind, recoveryPolicy }: StepSummary): string {
  return recoveryPolicy === null ? kind : `tool, ${wordsFor(recoveryPolicy)}`;
}

interface Props {
  runId: string;
  stepId: string;
  /** What recovery did with the step, if anything. */
  history: string;
  close: () => void;
}

export function StepDetails({ runId, stepId, history, close }: Props): ReactNode {
  return (
    <Outcome close={close}>
      <Loaded query={useWithText('getStep', { runId, stepId }, ({ endedAt }) => endedAt !== null)}>
        {({ body: step, text }) => {
          const raw = rawMembers(text);
          const parts = [
            (step.kind === 'tool' || step.input !== null) && 'Input',
            step.status === 'completed' && 'Result',
            step.status === 'failed' && 'Error',
          ];
          return (
            <>
              <Facts
                of={{
                  Status: <Badge of={step.status} />,
                  Kind: policyOf(step),
                  Started: step.attempt > 0 && <When at={step.startedAt} />,
                  Took: step.endedAt && durationBetween(step.startedAt, step.endedAt),
                  Recovery: history || null,
                  Key: <code>{step.idempotencyKey}</code>,
                }}
              />
              {parts.map(
                (part) =>
                  part && (
                    <div key={part} className="stack tight">
                      <h3>{part}</h3>
                      <Payload label={part} json={raw.get(part.toLowerCase())} />
                    </div>
                  ),
              )}
            </>
          );
        }}
      </Loaded>
    </Outcome>
  );
}
