import { z } from 'zod';
import type { Operations } from './operation';

const Status = z.object({ status: z.literal('ok') });

export const healthOperations = {
  health: { summary: 'The process is up', access: 'public', response: Status },
  readiness: { summary: 'The process can reach its database', access: 'public', response: Status },
} as const satisfies Operations;
