import type { ReactNode } from 'react';
import { useLocation } from 'wouter';
import { lastKnown } from '../api/reading';
import { useEnvironments, useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Field, Select, TextArea } from '../ui/form';
import { typedJson } from '../ui/payload';

export function StartRun(): ReactNode {
  const { projectId } = useProject();
  const [, navigate] = useLocation();
  const ready = (lastKnown(useEnvironments()) ?? []).filter(
    ({ status, hosting }) => status !== 'not_deployed' || hosting !== 'managed',
  );
  if (ready.length === 0) return null;
  return (
    <FormButton
      label="Start a run"
      title="Start a run"
      look="primary"
      send={(typed, api) => {
        const startAt = typed.optional('startAt');
        const body = {
          workflow: typed.text('workflow'),
          input: typedJson(typed.optional('input'), 'The input'),
          tags: typed
            .optional('tags')
            ?.split(',')
            .map((tag) => tag.trim())
            .filter(Boolean),
          concurrencyKey: typed.optional('concurrencyKey'),
          startAt: startAt && new Date(startAt).toISOString(),
        };
        return api.call('submitRun', { projectId, environment: typed.text('environment'), body });
      }}
      onDone={({ id }) => navigate(`/runs/${id}`)}
    >
      <Select label="Environment" name="environment" choices={ready.map(({ name }) => name)} />
      <Field label="Workflow" name="workflow" />
      <TextArea label="Input" name="input" hint="JSON, or nothing." />
      <Field label="Tags" name="tags" required={false} hint="Up to 10, with commas between them." />
      <Field
        label="Concurrency key"
        name="concurrencyKey"
        required={false}
        hint="Runs with equal keys share the workflow’s limit."
      />
      <Field
        label="Start at"
        name="startAt"
        type="datetime-local"
        required={false}
        hint="In your time zone. Leave it empty to start now."
      />
    </FormButton>
  );
}
