import { type Overlap, rawMembers, type Schedule } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useReading } from '../api/hooks';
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
  const add = async (typed: Typed): Promise<Schedule> => {
    const name = typed.text('name');
    // The route would replace it without a word.
    if ((await client.all('listSchedules', { projectId, environment })).some((other) => other.name === name))
      throw new Error(`${environment} already has a schedule ${name}. Edit that one, or choose another name.`);
    return save({ projectId, environment, name }, typed);
  };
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
  return (
    <Loaded query={query}>
      {({ body, text }) => (
        <FormInDialog submit="Save" send={(typed) => save(target, typed)} close={close}>
          <Fields {...body} input={body.input === null ? '' : rawMembers(text).get('input')} />
        </FormInDialog>
      )}
    </Loaded>
  );
}

function save(target: { projectId: string; environment: string; name: string }, typed: Typed): Promise<Schedule> {
  const body = {
    cron: typed.text('cron'),
    timezone: typed.text('timezone'),
    workflow: typed.text('workflow'),
    input: typedJson(typed.optional('input'), 'The input'),
    overlap: typed.text('overlap') as Overlap,
    paused: typed.has('paused'),
  };
  return client.call('setSchedule', { ...target, body });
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
