import { z } from 'zod';
import { Id, Timestamp } from './common';

export const MemoryCause = z.enum(['one_run', 'child_process', 'crowding', 'wide_run', 'leak', 'startup', 'unknown']);
export type MemoryCause = z.infer<typeof MemoryCause>;

export const AllocationSite = z
  .object({ function: z.string(), file: z.string(), line: z.int().nullable(), memoryMib: z.int() })
  .meta({ id: 'AllocationSite' });
export type AllocationSite = z.infer<typeof AllocationSite>;

export const Autopsy = z
  .object({
    limitMib: z.int().nullable().meta({ description: 'Null for a worker that Berthage does not run.' }),
    memoryMib: z.int().meta({ description: 'The worker’s working set, of which the next five are the parts.' }),
    heapMib: z.int().nullable(),
    buffersMib: z.int().nullable(),
    childrenMib: z.int().nullable(),
    tmpfsMib: z.int().nullable(),
    otherMib: z.int().nullable(),
    runs: z
      .array(
        z.object({
          runId: Id,
          stepId: z.string().nullable(),
          stepName: z.string().nullable(),
          openSteps: z.int(),
          memoryMib: z.int(),
        }),
      )
      .meta({ description: 'Largest first.' }),
    sites: z.array(AllocationSite),
    processes: z.array(z.object({ command: z.string(), memoryMib: z.int() })),
    timeline: z.array(
      z.object({
        at: Timestamp,
        memoryMib: z.int(),
        runsMib: z.array(z.int()).meta({ description: 'What the first entries of `runs` held then, in their order.' }),
      }),
    ),
    leakMibPerRun: z
      .number()
      .nullable()
      .meta({ description: 'Set if the cause is `leak`. `sites` are then the leak’s.' }),
    refusedRequest: z
      .object({ message: z.string(), memoryMib: z.number().nullable(), fitsNoSize: z.boolean() })
      .nullable()
      .meta({ description: 'A single request for memory that was refused, in the words of the language.' }),
  })
  .meta({ id: 'Autopsy', description: 'Who held a worker’s memory just before it was killed.' });
export type Autopsy = z.infer<typeof Autopsy>;
