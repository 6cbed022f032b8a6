import { z } from 'zod';

export const Status = z.object({ status: z.literal('ok') });

/** `swept`: the queue delivers nothing, and a controller finds the work by itself. `stalled`: no controller does any. */
export const JobFlow = z.enum(['consumed', 'swept', 'stalled']);
export type JobFlow = z.infer<typeof JobFlow>;

export const Readiness = Status.extend({ jobs: JobFlow });
