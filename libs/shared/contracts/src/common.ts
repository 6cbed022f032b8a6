import { z } from 'zod';
import { problemStatus, type ProblemCode } from './error-codes';

export const Slug = z
  .string()
  .regex(
    /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/,
    'must be 1 to 63 lowercase letters, digits or hyphens, with no hyphen at either end',
  );

export const Id = z.string().regex(/^[a-z]{3}_[0-9a-z]{1,40}$/, 'is not an id');
export const Timestamp = z.iso
  .datetime({ offset: true })
  .refine((time) => time > '0002' && !(Date.parse(time) >= Date.UTC(9999, 0)), 'must be between the years 2 and 9998');

/** Free text that PostgreSQL can store as it is. */
export function text(maxLength: number): z.ZodString {
  return z
    .string()
    .min(1, 'must not be empty')
    .max(maxLength)
    .refine((value) => !value.includes('\0') && value.isWellFormed(), 'must not contain NUL or a lone surrogate');
}

export const Payload = z
  .unknown()
  .meta({ description: 'Any JSON value. It is stored and returned as it was written.' });

export const Flag = z.stringbool({ truthy: ['true'], falsy: ['false'] });

export const PageQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z
    .string()
    .regex(/^[\w-]{1,300}$/, 'is not a cursor from an earlier page')
    .optional(),
});
export type PageQuery = z.infer<typeof PageQuery>;

/** A page whose cursor is a row's number. */
export const NumberedPageQuery = PageQuery.extend({
  cursor: z
    .string()
    .regex(/^\d{1,15}$/, 'is not a cursor from an earlier page')
    .optional(),
});

export interface Page<Item> {
  items: Item[];
  nextCursor: string | null;
}

export function pageOf<Item>(item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return z.object({ items: z.array(item), nextCursor: z.string().nullable() });
}

export const Resources = z.object({ cpuMillis: z.int(), memoryMib: z.int() }).meta({ id: 'Resources' });
export type Resources = z.infer<typeof Resources>;

export const Fix = z.object({ command: z.string(), description: z.string() }).meta({ id: 'Fix' });
export type Fix = z.infer<typeof Fix>;

export const FieldError = z.object({ field: z.string(), message: z.string() });
export type FieldError = z.infer<typeof FieldError>;

const QuotaFigures = Resources.extend({
  projects: z.int().optional().meta({ description: 'Only when it is the number of projects that is refused.' }),
});

export const ProblemDetails = z
  .object({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    detail: z.string(),
    code: z.enum(Object.keys(problemStatus) as [ProblemCode]),
    requestId: z.string(),
    errors: z.array(FieldError).optional(),
    fixes: z.array(Fix).optional(),
    quota: QuotaFigures.optional(),
    needed: QuotaFigures.optional(),
  })
  .meta({ id: 'Problem' });
export type ProblemDetails = z.infer<typeof ProblemDetails>;
