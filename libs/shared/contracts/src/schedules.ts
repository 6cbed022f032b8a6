import { z } from 'zod';
import { Id, Payload, Slug, text, Timestamp } from './common';
import { CodeName } from './runs';

export const Overlap = z
  .enum(['skip', 'allow'])
  .meta({ description: 'What a tick does while an earlier run of the schedule has not ended.' });
export type Overlap = z.infer<typeof Overlap>;

export const ScheduleRequest = z.strictObject({
  cron: text(200).meta({ description: 'Five fields, six with the seconds first, or a name such as `@daily`.' }),
  timezone: text(100).default('UTC').meta({ description: 'An IANA name, such as `Europe/Berlin`.' }),
  workflow: CodeName,
  input: Payload.optional(),
  overlap: Overlap.default('skip'),
  paused: z.boolean().default(false),
});
export type ScheduleRequest = z.infer<typeof ScheduleRequest>;

/** A field that is left out stays as it is. */
export const ScheduleEdit = ScheduleRequest.extend({
  timezone: ScheduleRequest.shape.timezone.unwrap(),
  overlap: Overlap,
  paused: z.boolean(),
}).partial();

export const Tick = z
  .object({
    at: Timestamp,
    outcome: z.enum(['started', 'skipped', 'refused']),
    runId: Id.nullable().meta({ description: 'The run that it started, or the unfinished one that it gave way to.' }),
    reason: z.string().nullable(),
  })
  .meta({ id: 'Tick' });
export type Tick = z.infer<typeof Tick>;

export const ScheduleSummary = z
  .object({
    name: z.string(),
    environment: Slug,
    cron: z.string(),
    timezone: z.string(),
    workflow: z.string(),
    overlap: Overlap,
    paused: z.boolean(),
    nextAt: Timestamp.nullable().meta({ description: 'Null while it is paused.' }),
    lastTick: Tick.nullable(),
    createdAt: Timestamp,
  })
  .meta({ id: 'ScheduleSummary' });
export type ScheduleSummary = z.infer<typeof ScheduleSummary>;

export const Schedule = ScheduleSummary.extend({
  input: Payload,
  inputDigest: z.string().meta({ description: 'Changes with the input, and stands for it in a precondition.' }),
}).meta({ id: 'Schedule' });
export type Schedule = z.infer<typeof Schedule>;
