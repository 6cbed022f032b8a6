import { z } from 'zod';
import { Timestamp } from './common';

export const WorkflowNeed = z
  .object({
    workflow: z.string(),
    needMib: z
      .int()
      .meta({ description: 'What a worker sets aside for one run. 0 if its runs are too light to count.' }),
    runsPerWorker: z
      .int()
      .meta({ description: 'How many of its runs one of the environment’s workers takes at once.' }),
    startsAlone: z
      .boolean()
      .meta({ description: 'Most of its runs are too large for the size, so each starts on a side worker.' }),
    statedMib: z.int().nullable().meta({ description: 'The `memoryMib` that its code states.' }),
    measuredRuns: z.int().meta({ description: 'Of its latest 100 runs within 7 days, as is `killedRuns`.' }),
    medianMib: z.int().nullable(),
    largestMib: z.int().nullable(),
    killedRuns: z.int().meta({ description: 'Runs that filled a worker by themselves, and so could not be measured.' }),
    lastKillAt: Timestamp.nullable(),
  })
  .meta({ id: 'WorkflowNeed' });
export type WorkflowNeed = z.infer<typeof WorkflowNeed>;

export const WorkflowNeeds = z.object({ items: z.array(WorkflowNeed) });
export type WorkflowNeeds = z.infer<typeof WorkflowNeeds>;
