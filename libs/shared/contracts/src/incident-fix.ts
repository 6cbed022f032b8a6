import { z } from 'zod';
import { Id } from './common';
import { FixProgress, OpenStep } from './runs';
import { SetupReport } from './setup';

export const FixRequest = z.strictObject({
  size: z.string().max(200).optional().meta({ description: 'Set this size, in place of the fix that is offered.' }),
  repeatUnknown: z.boolean().default(false),
});
export type FixRequest = z.infer<typeof FixRequest>;

export const FixReport = z
  .object({
    dryRun: z.boolean(),
    summary: z.string(),
    change: SetupReport.nullable().meta({ description: 'Null if no setting changes.' }),
    waitsForRollout: z.boolean().meta({ description: 'For the fix’s own rollout, or for one already under way.' }),
    runIds: z.array(Id).meta({ description: 'The failed runs that are retried.' }),
    unknownCalls: z.array(OpenStep).meta({
      description: 'Calls of unknown outcome. Their runs cannot go on, and are not retried, unless they are repeated.',
    }),
    skipped: FixProgress.shape.skipped,
    progress: FixProgress.nullable().meta({
      description: 'Null in a dry run. The incident’s `fix` has it from here on.',
    }),
  })
  .meta({ id: 'FixReport' });
export type FixReport = z.infer<typeof FixReport>;
