import { z } from 'zod';
import { AttemptToken } from './worker-protocol';

const Count = z.int32().min(0);

/** A function of the tenant's own code, and the memory that it allocated and that is still held. */
const Site = z.object({
  function: z.string().max(200),
  file: z.string().max(500),
  line: Count.nullable(),
  memoryMib: Count,
});

const OpenRun = z.object({
  token: AttemptToken,
  memoryMib: Count.meta({ description: 'What the run has added and still holds, with its child processes.' }),
  childrenMib: Count,
  openSteps: Count,
  step: z
    .object({ index: Count, name: z.string().max(200), memoryMib: Count })
    .nullable()
    .meta({ description: 'The open step that holds the most.' }),
});

const Moment = z.object({
  agoMs: Count,
  memoryMib: Count,
  runsMib: z.array(Count).max(8).meta({ description: 'What the first entries of `runs` held then, in their order.' }),
});

/** What stayed after a garbage collection, leaving out the memory of open runs. It keeps rising if the code leaks. */
const Floor = z.object({ endedRuns: Count, memoryMib: Count });

/**
 * Who holds a worker's memory. Each report replaces the one before, and the last is the evidence if the worker is killed.
 * Unknown fields are ignored, so that a later SDK can say more.
 */
export const MemoryReport = z.object({
  sequence: Count.meta({ description: 'Rises with each report. One that arrives after a later one is ignored.' }),
  memoryMib: Count.meta({ description: 'The working set of the whole worker.' }),
  baseMib: Count.meta({ description: 'The working set before the worker took its first run.' }),
  heapMib: Count.nullable(),
  buffersMib: Count.nullable(),
  childrenMib: Count.nullable(),
  tmpfsMib: Count.nullable(),
  runs: z.array(OpenRun).max(100).meta({ description: 'Largest first.' }),
  sites: z.array(Site).max(10).meta({ description: 'Largest first.' }),
  processes: z
    .array(z.object({ command: z.string().max(4096), memoryMib: Count, token: AttemptToken.nullable() }))
    .max(10)
    .meta({ description: 'Child processes, largest first.' }),
  timeline: z.array(Moment).max(100).meta({ description: 'The last seconds, oldest first.' }),
  floors: z.array(Floor).max(32).meta({ description: 'Oldest first.' }),
  leakSites: z.array(Site).max(10).meta({ description: 'Where the memory that outlived its runs was allocated.' }),
  refusal: z
    .object({ message: z.string().max(500), memoryMib: z.number().min(0).nullable(), token: AttemptToken.nullish() })
    .nullable()
    .meta({ description: 'A single request for memory that was refused, in the words of the language.' }),
});
export type MemoryReport = z.infer<typeof MemoryReport>;

export const MemoryLimit = z.object({
  limitMib: z.int().nullable().meta({ description: 'The limit now. Null for a worker that Berthage does not run.' }),
  crowdedAboveMib: z.int().nullable(),
});
export type MemoryLimit = z.infer<typeof MemoryLimit>;
