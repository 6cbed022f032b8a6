import { z } from 'zod';
import { Flag, Slug } from '../common';
import type { OperationName } from '../endpoints';

/** What a role, or an operator, is allowed to do. */
export type Permission = 'oversee' | 'read' | 'run' | 'deploy' | 'resize' | 'administer' | 'operate';

export interface Operation {
  summary: string;
  access: Permission | 'public' | 'signed_in' | 'worker';
  query?: z.ZodObject;
  /** `archive` is a gzipped tar, sent as the body. */
  body?: z.ZodType | 'archive';
  /** Absent when the answer is 204. */
  response?: z.ZodType | 'event_stream';
  status?: 201 | 202;
}

export type Operations = Partial<Record<OperationName, Operation>>;

export const DryRun = z.strictObject({ dryRun: Flag.default(false) });
export const Force = z.strictObject({ force: Flag.default(false) });
export const SlugOnly = z.strictObject({ slug: Slug });
