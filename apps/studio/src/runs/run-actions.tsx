import type { Resolution, RetryOptions, Run, StepSummary } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useLocation } from 'wouter';
import type { Intent } from '../api/intent';
import { useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Check, Group, TextArea, type Typed } from '../ui/form';
import { typedJson } from '../ui/payload';

export function RunActions({ run: { id: runId, status, endedAt } }: { run: Run }): ReactNode {
  const [, navigate] = useLocation();
  if (!useProject().can('run') || status === 'completed') return null;
  if (endedAt === null) {
    return (
      <FormButton
        label="Cancel run"
        title="Cancel this run?"
        isDangerous
        send={(_, api) => api.call('cancelRun', { runId })}
      >
        <p>Its open steps are stopped. What it has already done is not undone.</p>
      </FormButton>
    );
  }
  return (
    <FormButton
      label="Retry"
      title="Retry this run"
      look="primary"
      send={(typed, api) => api.call('retryRun', { runId, body: retryOptionsOf(typed) })}
      onDone={({ id }) => navigate(`/runs/${id}`)}
    >
      <RetryFields />
    </FormButton>
  );
}

export function RetryFields(): ReactNode {
  return (
    <>
      <p>A new run goes on from the finished steps, at the present size and on the present code.</p>
      <Check name="repeatUnknown" label="Repeat a call of unknown outcome" hint="It may already have taken effect." />
      <Check name="original" label="Use the code that it began on" />
      <Check name="fromStart" label="Start from the beginning" hint="Every call is made again." />
    </>
  );
}

export function retryOptionsOf(typed: Typed): RetryOptions {
  const artifact = typed.has('original') ? 'original' : 'current';
  return { artifact, fromStart: typed.has('fromStart'), repeatUnknown: typed.has('repeatUnknown') };
}

export function ResolveButton({ runId, step }: { runId: string; step: StepSummary }): ReactNode {
  const resolve = (typed: Typed, api: Intent): Promise<Run> => {
    const outcome = typed.text('outcome') as Resolution['outcome'];
    const result = outcome === 'not_applied' ? undefined : typedJson(typed.optional('result'), 'The result');
    return api.call('resolveStep', { runId, stepId: step.id, body: { outcome, result } });
  };
  return (
    <FormButton label="Resolve" title={`What became of ${step.name}?`} look="primary" send={resolve}>
      <p>
        Look in the outside system for the key <code>{step.idempotencyKey}</code>.
      </p>
      <Group legend="The call">
        <Check
          type="radio"
          name="outcome"
          value="succeeded"
          required
          label="took effect"
          hint="The workflow gets the result below."
        />
        <Check type="radio" name="outcome" value="not_applied" label="did not take effect" hint="It is made again." />
        <Check type="radio" name="outcome" value="failed" label="failed" hint="The workflow gets an error." />
      </Group>
      <TextArea label="Result" name="result" hint="JSON, or nothing." />
    </FormButton>
  );
}
