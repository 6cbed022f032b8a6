import { z } from 'zod';
import { Flag, Id, Timestamp } from './common';
import { AttemptToken } from './worker-protocol';

const Count = z.int32().min(0);

export const OutputEntry = z.strictObject({
  index: Count.meta({ description: 'The step’s.' }),
  value: z.string().optional().meta({ description: 'JSON text. An entry without it is a reset.' }),
});
export type OutputEntry = z.infer<typeof OutputEntry>;

export const OutputWrite = z.strictObject({
  token: AttemptToken,
  sequence: Count.meta({ description: 'Rises with each write of the attempt, so that a repeat can be told.' }),
  entries: z.array(OutputEntry).min(1).max(10_000),
});
export type OutputWrite = z.infer<typeof OutputWrite>;

export const EmitRequest = z.strictObject({ writes: z.array(OutputWrite).min(1).max(100) });

export const Emitted = z.object({
  pauseMs: z.int().meta({ description: 'How long to let each run’s chunks gather before they are sent.' }),
});
export type Emitted = z.infer<typeof Emitted>;

export const FollowQuery = z.strictObject({
  steps: Flag.default(true).meta({ description: 'False leaves out the events of steps.' }),
  token: z.string().optional().meta({ description: 'A run token, for an `EventSource`, which can send no header.' }),
});

export const RunTokenScope = z.enum(['read', 'signal']);
export type RunTokenScope = z.infer<typeof RunTokenScope>;

const MAX_RUN_TOKEN_LIFE_MS = 24 * 3_600_000;
/** The caller's clock may be ahead of the server's. */
const CLOCK_SKEW_MS = 60_000;

export const NewRunToken = z.strictObject({
  scopes: z.array(RunTokenScope).min(1, 'must name at least one scope').max(10).default(['read']),
  expiresAt: Timestamp.refine((time) => !(Date.parse(time) <= Date.now()), 'must be in the future')
    .refine(
      (time) => !(Date.parse(time) > Date.now() + MAX_RUN_TOKEN_LIFE_MS + CLOCK_SKEW_MS),
      'must be within 24 hours',
    )
    .optional()
    .meta({ description: 'By default, an hour from now.' }),
});
export type NewRunToken = z.infer<typeof NewRunToken>;

export const IssuedRunToken = z
  .object({
    id: Id,
    runId: Id,
    scopes: z.array(RunTokenScope),
    expiresAt: Timestamp,
    token: z.string().meta({ description: 'Shown once.' }),
  })
  .meta({ id: 'IssuedRunToken' });
export type IssuedRunToken = z.infer<typeof IssuedRunToken>;
