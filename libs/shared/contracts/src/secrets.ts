import { z } from 'zod';
import { Id, Slug, text, Timestamp } from './common';
import { ChangeReport } from './sizes';

const RESERVED = /^(BERTHAGE_.*|PATH|HOME|TMPDIR|NODE_OPTIONS)$/;
const MAX_VALUE_BYTES = 64 * 1024;

/** For a project as a whole, and again for each of its environments. */
export const MAX_SECRETS = 200;

export const SecretName = z
  .string()
  .regex(/^[A-Za-z_]\w{0,99}$/, 'must be up to 100 letters, digits or underscores, and not start with a digit')
  .refine((name) => !RESERVED.test(name), 'is a variable that Berthage sets');

export const SecretValue = text(MAX_VALUE_BYTES).refine(
  (value) => value.length > MAX_VALUE_BYTES || new TextEncoder().encode(value).length <= MAX_VALUE_BYTES,
  'is larger than the limit of 64 KiB',
);

export const Secret = z
  .object({
    name: z.string(),
    environment: Slug.nullable().meta({ description: 'Null for a secret of the whole project.' }),
    updatedBy: Id,
    updatedAt: Timestamp,
  })
  .meta({ id: 'Secret' });
export type Secret = z.infer<typeof Secret>;

export const SecretChange = z
  .object({ name: z.string(), environment: Slug.nullable(), changes: ChangeReport.shape.changes })
  .meta({ id: 'SecretChange' });
export type SecretChange = z.infer<typeof SecretChange>;

/** Names and values are checked after this schema, so that a refusal can name each secret instead of its position. */
export const NewSecrets = z
  .array(z.strictObject({ name: z.string(), value: z.string() }))
  .min(1, 'must hold at least one secret')
  .max(MAX_SECRETS, `can be at most ${MAX_SECRETS}, which is the limit for a project or an environment`)
  .meta({ description: 'Each name and value must be one that could be set alone.' });
export type NewSecrets = z.infer<typeof NewSecrets>;

export const SecretImport = z
  .object({ names: z.array(z.string()), environment: Slug.nullable(), changes: ChangeReport.shape.changes })
  .meta({ id: 'SecretImport' });
export type SecretImport = z.infer<typeof SecretImport>;

export const SecretKeys = z
  .object({
    source: z.enum(['variable', 'file', 'none']),
    keys: z.array(
      z.object({
        id: z.string(),
        status: z.enum(['current', 'previous', 'missing']),
        projects: z.int().meta({ description: 'How many projects have something encrypted under it.' }),
      }),
    ),
  })
  .meta({ id: 'SecretKeys' });
export type SecretKeys = z.infer<typeof SecretKeys>;
