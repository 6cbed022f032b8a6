import { type Overlap, type RawJson, rawMembers, type Schedule } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useReading } from '../api/hooks';
import type { Intent } from '../api/intent';
import { editOf, expecting } from '../api/preconditions';
import { useProject } from '../project/context';
import { FormInDialog } from '../ui/dialog';
import { Check, Field, Select, TextArea, type Typed } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { typedJson } from '../ui/payload';

interface Props {
  environment: string;
  close: () => void;
}

export function AddSchedule({ environment, close }: Props): ReactNode {
  const { projectId } = useProject();
  const add = (typed: Typed, api: Intent): Promise<Schedule> =>
    api.call('setSchedule', {
      projectId,
      environment,
      name: typed.text('name'),
      query: expecting(null),
      body: { ...settingsIn(typed), input: inputIn(typed) },
    });
  return (
    <FormInDialog submit="Add schedule" send={add} close={close}>
      <Field label="Name" name="name" pattern="[\w\-]{1,100}" hint="Letters, digits, hyphens and underscores." />
      <Fields timezone={Intl.DateTimeFormat().resolvedOptions().timeZone} />
    </FormInDialog>
  );
}

export function EditSchedule({ environment, name, close }: Props & { name: string }): ReactNode {
  const target = { projectId: useProject().projectId, environment, name };
  const query = useReading(['getSchedule', target], () => client.send('getSchedule', target), { isSnapshot: true });
  const save = async (seen: Schedule, shownInput: string, typed: Typed, api: Intent): Promise<void> => {
    // A precondition names the input by its digest, since the input may be too large for an address.
    const hasNewInput = typed.text('input') !== shownInput.replace(/\r\n?/g, '\n');
    const edit = editOf(seen, { ...settingsIn(typed), ...(hasNewInput && { inputDigest: '' }) });
    if (edit === undefined) return;
    const { inputDigest, ...settings } = edit.body;
    const body = { ...settings, ...(hasNewInput && { input: inputIn(typed) ?? null }) };
    await api.call('pauseSchedule', { ...target, query: edit.query, body });
  };
  return (
    <Loaded query={query}>
      {({ body, text }) => {
        const input = body.input === null ? '' : (rawMembers(text).get('input') ?? '');
        return (
          <FormInDialog submit="Save" send={(typed, api) => save(body, input, typed, api)} close={close}>
            <Fields {...body} input={input} />
          </FormInDialog>
        );
      }}
    </Loaded>
  );
}

function settingsIn(typed: Typed): Pick<Schedule, 'cron' | 'timezone' | 'workflow' | 'overlap' | 'paused'> {
  return {
    cron: typed.text('cron'),
    timezone: typed.text('timezone'),
    workflow: typed.text('workflow'),
    overlap: typed.text('overlap') as Overlap,
    paused: typed.has('paused'),
  };
}

function inputIn(typed: Typed): RawJson | undefined {
  return typedJson(typed.optional('input'), 'The input');
}

const OVERLAPS = [
  ['skip', 'Skip the tick'],
  ['allow', 'Start another run'],
] as const;

function Fields(now: Partial<Omit<Schedule, 'input'>> & { input?: string }): ReactNode {
  return (
    <>
      <Field label="Workflow" name="workflow" defaultValue={now.workflow} />
      <Field
        label="Cron line"
        name="cron"
        defaultValue={now.cron}
        hint="Minute, hour, day, month and weekday. 0 9 * * MON-FRI is 09:00 on working days."
      />
      <Field label="Time zone" name="timezone" defaultValue={now.timezone} list="time-zones" />
      <datalist id="time-zones">
        {Intl.supportedValuesOf('timeZone').map((zone) => (
          <option key={zone} value={zone} />
        ))}
      </datalist>
      <TextArea label="Input" name="input" defaultValue={now.input} hint="JSON, or nothing." />
      <Select label="While an earlier run has not ended" name="overlap" defaultValue={now.overlap} choices={OVERLAPS} />
      <Check label="Paused" name="paused" defaultChecked={now.paused} />
    </>
  );
}
