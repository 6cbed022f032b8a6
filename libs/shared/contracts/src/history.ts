import { z } from 'zod';
import { Slug, Timestamp } from './common';

export const HistoryQuery = z.strictObject({
  environment: Slug.optional().meta({ description: 'By default all of the project’s.' }),
  from: Timestamp.optional().meta({ description: 'By default a day before `to`. What is no longer kept is cut off.' }),
  to: Timestamp.optional().meta({ description: 'By default now.' }),
});
export type HistoryQuery = z.infer<typeof HistoryQuery>;

export const HistoryFigures = z
  .object({
    completed: z.int(),
    failed: z.int(),
    cancelled: z.int(),
    kills: z.int().meta({ description: 'Workers that were killed for memory.' }),
    peakMemoryMib: z.int().nullable().meta({ description: 'The most that a worker needed for one attempt.' }),
    meanMemoryMib: z.int().nullable(),
  })
  .meta({ id: 'HistoryFigures', description: 'A run counts at the time at which it ended.' });
export type HistoryFigures = z.infer<typeof HistoryFigures>;

export const History = z
  .object({
    from: Timestamp,
    to: Timestamp,
    stepMs: z.int().meta({ description: 'What one point covers: from a minute up, to give about 90 at most.' }),
    total: HistoryFigures,
    points: z
      .array(HistoryFigures.extend({ at: Timestamp }))
      .meta({ description: 'One for each step from `from` to `to`, oldest first. `at` is the step’s start.' }),
  })
  .meta({ id: 'History' });
export type History = z.infer<typeof History>;
