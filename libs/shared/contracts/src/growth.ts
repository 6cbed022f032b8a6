import { z } from 'zod';

/** Why a worker that neared its limit was not given a size that its ceiling allows. */
export const GrowthRefusal = z
  .object({
    reason: z
      .enum(['quota', 'host', 'runtime'])
      .meta({ description: 'Which had no room or said no: the quota, the pool of the host, or Docker or Kubernetes.' }),
    message: z.string(),
  })
  .meta({ id: 'GrowthRefusal' });
export type GrowthRefusal = z.infer<typeof GrowthRefusal>;
