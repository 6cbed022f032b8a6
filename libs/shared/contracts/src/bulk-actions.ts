import { z } from 'zod';
import { Id, Slug, Timestamp } from './common';

export const BulkActionKind = z.enum(['retry', 'cancel']);
export type BulkActionKind = z.infer<typeof BulkActionKind>;

const Counted = z.object({
  action: BulkActionKind,
  total: z.int().meta({ description: 'How many runs there were to retry or cancel at the time of the request.' }),
  isCapped: z.boolean().meta({ description: 'More runs match than the 10,000 that are counted.' }),
});

export const BulkPreview = Counted.extend({
  matched: z.int().meta({
    description:
      'The runs that match and can be acted on. It is more than `total` where a parent stands for its children.',
  }),
  workflows: z
    .array(z.object({ environment: Slug, workflow: z.string(), count: z.int() }))
    .meta({ description: 'The 20 largest parts of `total`.' }),
  to: Timestamp.meta({
    description: 'Pass it as the filter `to`, to leave out runs that are made after this preview.',
  }),
}).meta({ id: 'BulkPreview' });
export type BulkPreview = z.infer<typeof BulkPreview>;

export const BulkAction = Counted.extend({
  id: Id,
  projectId: Id,
  status: z.enum(['running', 'completed', 'stopped']),
  message: z.string().nullable().meta({ description: 'What it is waiting for, or why it was stopped.' }),
  done: z.int().meta({ description: 'How many runs it has retried or cancelled.' }),
  skippedCount: z.int().meta({ description: 'How many retries were refused.' }),
  skipped: z.array(z.object({ runId: Id, reason: z.string() })).meta({ description: 'The first 100 of those.' }),
  createdAt: Timestamp,
  endedAt: Timestamp.nullable(),
}).meta({ id: 'BulkAction' });
export type BulkAction = z.infer<typeof BulkAction>;
