import { z } from 'zod';
import { Id, Slug, Timestamp } from './common';
import { Size } from './sizes';
import { Verdict } from './workers';

export const Window = z.strictObject({
  from: Timestamp.optional().meta({ description: 'By default 7 days before `to`. Rounded down to the hour.' }),
  to: Timestamp.optional().meta({ description: 'By default now. Rounded up to the hour.' }),
});
export type Window = z.infer<typeof Window>;

export const PeakBucket = z
  .object({
    fromMib: z.int(),
    toMib: z.int().meta({ description: 'The bucket holds peaks above `fromMib`, up to and including this.' }),
    runs: z.int(),
    killedRuns: z.int().meta({ description: 'Those of `runs` that were killed here, and wanted more.' }),
  })
  .meta({ id: 'PeakBucket' });
export type PeakBucket = z.infer<typeof PeakBucket>;

export const Peaks = z
  .object({
    count: z.int().meta({ description: 'Runs. With none, the other figures are 0.' }),
    meanMib: z.int(),
    p50Mib: z.int(),
    p95Mib: z.int(),
    p99Mib: z.int(),
    maxMib: z.int(),
    histogram: z
      .array(PeakBucket)
      .meta({ description: 'Up to 24 buckets of equal width, from 0 to the highest peak.' }),
  })
  .meta({
    id: 'Peaks',
    description:
      'For each run, its own memory on top of its worker’s base. Where that was not measured, the whole worker’s peak.',
  });
export type Peaks = z.infer<typeof Peaks>;

export const Activity = z
  .object({
    runs: z.int(),
    attempts: z.int(),
    killedAttempts: z.int().meta({ description: 'Those that ended because their worker ran out of memory.' }),
    peakMemoryMib: z.int().nullable(),
    meanQueueMs: z.int().nullable().meta({
      description: 'Until the first attempt, from submission, `startAt` or getting a place under a concurrency limit.',
    }),
    maxQueueMs: z.int().nullable(),
    runMs: z.int().meta({ description: 'The time on workers, of all attempts together.' }),
    toolMs: z.int().meta({ description: 'The part of `runMs` in tool calls.' }),
    stepMs: z.int().meta({ description: 'The part of `runMs` in other steps, such as calls to a model.' }),
    savedWorkerHours: z.number().meta({
      description: 'The time that runs waited off their workers, divided by the runs that one worker may hold.',
    }),
    meanCpuMillis: z.int().nullable().meta({ description: 'The CPU that a worker used while a run was on it.' }),
    throttledShare: z.number().nullable().meta({ description: 'Of `runMs`, from 0 to 1.' }),
  })
  .meta({ id: 'Activity' });
export type Activity = z.infer<typeof Activity>;

const Cost = z.int().nullable().meta({ description: 'Of the sizes that had a price. Null if none had.' });

export const WorkerTime = z
  .object({
    workerHours: z.number(),
    cpuHours: z.number(),
    memoryGibHours: z.number(),
    costMicros: Cost,
    kills: z.int().meta({ description: 'Workers that were killed for memory.' }),
    sizes: z.array(z.object({ size: Size.nullable(), hours: z.number(), costMicros: Cost })),
  })
  .meta({ id: 'WorkerTime' });
export type WorkerTime = z.infer<typeof WorkerTime>;

const Used = z.object({ workers: WorkerTime, activity: Activity });

export const UsageSummary = Used.extend({
  environmentId: Id,
  projectId: Id,
  org: Slug,
  project: Slug,
  environment: Slug,
}).meta({ id: 'UsageSummary' });
export type UsageSummary = z.infer<typeof UsageSummary>;

export const UsagePage = z.object({
  from: Timestamp,
  to: Timestamp,
  total: Used.meta({ description: 'Of all pages.' }),
  items: z.array(UsageSummary),
  nextCursor: z.string().nullable(),
});
export type UsagePage = z.infer<typeof UsagePage>;

export const Usage = UsageSummary.extend({
  from: Timestamp,
  to: Timestamp,
  peaks: Peaks,
  workflows: z.array(z.object({ workflow: z.string(), activity: Activity, peaks: Peaks })),
  hourly: z
    .array(z.object({ hour: Timestamp, workerHours: z.number(), costMicros: Cost, activity: Activity }))
    .meta({ description: 'Oldest first. An hour with no worker is left out.' }),
}).meta({ id: 'Usage' });
export type Usage = z.infer<typeof Usage>;

export const SampleQuery = z.strictObject({
  from: Timestamp.optional().meta({ description: 'By default an hour before `to`. Samples are kept for a day.' }),
  to: Timestamp.optional(),
  workerId: Id.optional(),
});
export type SampleQuery = z.infer<typeof SampleQuery>;

export const WorkerSamples = z
  .object({
    from: Timestamp,
    to: Timestamp,
    stepMs: z.int().meta({ description: 'What one sample covers. It grows with the window, to give about 360.' }),
    workers: z
      .array(
        z.object({
          id: Id,
          size: Size.nullable().meta({ description: 'The size that it started with.' }),
          growths: z
            .array(z.object({ from: Timestamp, to: Timestamp.nullable(), memoryMib: z.int() }))
            .meta({ description: 'When it had a higher limit, oldest first.' }),
          createdAt: Timestamp,
          exitedAt: Timestamp.nullable(),
          verdict: Verdict.nullable(),
          samples: z.array(z.object({ at: Timestamp, memoryMib: z.int(), peakMemoryMib: z.int() })),
        }),
      )
      .meta({ description: 'Up to 100 that lived in the window: live ones, then the newest.' }),
  })
  .meta({ id: 'WorkerSamples' });
export type WorkerSamples = z.infer<typeof WorkerSamples>;
