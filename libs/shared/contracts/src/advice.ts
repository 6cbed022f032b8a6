import { z } from 'zod';
import { AllocationSite } from './autopsy';
import { Fix, Id, Resources, Slug, Timestamp } from './common';
import { Setup } from './setup';
import { Size } from './sizes';
import { Activity, Peaks, Window } from './usage';

/** A percentage above the highest peak, or `half`, which keeps that peak at or below half the ceiling. */
export const Headroom = z
  .string()
  .regex(/^(half|\d{1,3})$/, 'must be a whole percentage, such as 25 or 50, or "half"')
  .meta({ description: 'A percentage above the highest peak, or `half` to keep it at or below half the ceiling.' });

export const AdviceQuery = Window.extend({ headroom: Headroom.default('25') });
export type AdviceQuery = z.infer<typeof AdviceQuery>;

/** In order of urgency. */
export const Diagnosis = z.enum([
  'out_of_memory',
  'leak',
  'not_enough_data',
  'near_ceiling',
  'cpu_throttled',
  'queued',
  'mostly_idle',
  'waiting_on_tools',
  'oversized',
  'right_sized',
]);
export type Diagnosis = z.infer<typeof Diagnosis>;

const RunsAbove = z
  .object({ memoryMib: z.int(), runs: z.int(), share: z.number() })
  .meta({ id: 'RunsAbove', description: 'Runs that peaked above a figure, or were killed at it.' });
export type RunsAbove = z.infer<typeof RunsAbove>;

export const AdviceOption = z
  .object({
    kind: z.enum(['one_size', 'small_with_ceiling']),
    setup: Setup,
    memoryGibHours: z.number().meta({ description: 'An estimate of what the window’s runs would have reserved.' }),
  })
  .meta({ id: 'AdviceOption' });
export type AdviceOption = z.infer<typeof AdviceOption>;

export const Advice = z
  .object({
    projectId: Id,
    environment: Slug,
    from: Timestamp,
    to: Timestamp,
    headroom: Headroom,
    headline: z.string().meta({ description: 'What to do, and what it costs.' }),
    diagnosis: Diagnosis.meta({ description: 'The first of `findings`.' }),
    findings: z.array(Diagnosis),
    ...Setup.shape,
    size: Size.nullable().meta({
      description:
        'A size that is safe to set by itself. It is that of `advised`, unless that is smaller and relies on a new ceiling. Null if none on offer is large enough.',
    }),
    present: Setup,
    advised: Setup.nullable().meta({
      description: 'What applying the advice sets up. `fixes`, `quota` and the cost are for this.',
    }),
    options: z.array(AdviceOption).meta({ description: 'What was weighed. Empty unless the SDK measures each run.' }),
    leakMibPerRun: z.number().nullable().meta({ description: 'Set with the finding `leak`.' }),
    leakSites: z.array(AllocationSite),
    neededMemoryMib: z.int().nullable().meta({ description: 'The ceiling, before it is rounded up to a size.' }),
    neededRequestMib: z.int().nullable().meta({ description: 'Just above p95: the request for a burstable size.' }),
    peaks: Peaks.extend({
      kills: z.int().meta({ description: 'Workers that were killed for memory.' }),
      abovePresent: RunsAbove,
      aboveAdvised: RunsAbove.nullable(),
    }),
    activity: Activity,
    quota: z.object({
      limit: Resources,
      before: Resources,
      after: Resources,
      fits: z.boolean().meta({ description: 'If false, the advice needs a larger quota first.' }),
    }),
    monthlyCostMicros: z.object({ before: z.int(), after: z.int() }).nullable().meta({
      description: 'For 730 hours, estimated from the workers of the window. Null unless both sizes have a price.',
    }),
    reasons: z.array(z.string()),
    fixes: z.array(Fix).meta({ description: 'To be run in this order. Empty if nothing should change.' }),
  })
  .meta({ id: 'Advice' });
export type Advice = z.infer<typeof Advice>;
