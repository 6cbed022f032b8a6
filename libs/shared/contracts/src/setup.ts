import { z } from 'zod';
import { Environment } from './environments';
import { Size, SizeChangeReport } from './sizes';

/** How an environment's workers are set up: all that advice or an incident's fix may change. */
export const Setup = z.object({
  size: Size,
  concurrency: z.int(),
  minReplicas: z.int(),
  maxReplicas: z.int(),
  escalation: Environment.shape.escalation,
});
export type Setup = z.infer<typeof Setup>;

export const SetupReport = SizeChangeReport.extend({ from: Setup, to: Setup }).meta({ id: 'SetupReport' });
export type SetupReport = z.infer<typeof SetupReport>;
