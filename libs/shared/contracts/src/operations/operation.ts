import { z } from 'zod';
import { Flag, type Page, pageOf, PageQuery, Slug } from '../common';
import type { OperationName } from '../endpoints';
import type { RunTokenScope } from '../live-output';
import type { Permission } from '../permissions';

export interface Operation {
  summary: string;
  /** `signed_in` takes any credential, and `account` only a person's session or unrestricted key. */
  access: Permission | 'public' | 'signed_in' | 'account' | 'worker';
  /** A run token with this scope may call it for its own run, also from a page of another origin. */
  runTokenScope?: RunTokenScope;
  query?: z.ZodObject;
  /** `archive` is a gzipped tar, sent as the body. */
  body?: z.ZodType | 'archive';
  /** Absent when the answer is 204. */
  response?: z.ZodType | 'event_stream';
  status?: 201 | 202 | 303;
}

export type Operations = Partial<Record<OperationName, Operation>>;

export const DryRun = z.strictObject({ dryRun: Flag.default(false) });
export const Force = z.strictObject({ force: Flag.default(false) });
export const SlugOnly = z.strictObject({ slug: Slug });

/**
 * A precondition is a query parameter, and not a header, because a server that is too old to know it then refuses the
 * request instead of ignoring the condition.
 */
export const Conditional = z.strictObject({
  expect: z
    .string()
    .max(4000)
    .refine(isObjectOrNull, 'must be a JSON object such as {"concurrency":10}, or null')
    .optional()
    .meta({
      description:
        'A JSON object of fields as you last read them, or `null` if the thing must not exist yet. If that no longer holds, the answer is 412 and nothing is changed.',
    }),
});

function isObjectOrNull(text: string): boolean {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === 'object' && !Array.isArray(value);
  } catch {
    return false;
  }
}

export function listOf<Item>(item: z.ZodType<Item>): { query: typeof PageQuery; response: z.ZodType<Page<Item>> } {
  return { query: PageQuery, response: pageOf(item) };
}
