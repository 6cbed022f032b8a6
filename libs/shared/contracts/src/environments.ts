import { z } from 'zod';
import { Id, Resources, Slug, Timestamp } from './common';
import { CannotStart, Hosting, MarkedSize, Size, SizeSource, WorkerResources } from './sizes';

export const GraceMs = z.int().min(0).max(86_400_000);

export const Scale = z.strictObject({
  minReplicas: z.int32().min(0),
  maxReplicas: z.int32().min(1),
  concurrency: z.int32().min(1),
});

export const DrainGraces = z.strictObject({ drainGraceMs: GraceMs, unsafeDrainGraceMs: GraceMs });
export type DrainGraces = z.infer<typeof DrainGraces>;

export const EnvironmentSettings = Scale.extend({
  ...DrainGraces.shape,
  spareWorker: z.boolean().meta({
    description:
      'Whether a started, unused worker waits in the place that is kept for rollouts. Only managed environments have one.',
  }),
});
export type EnvironmentSettings = z.infer<typeof EnvironmentSettings>;

export const EnvironmentEdit = EnvironmentSettings.extend({
  escalation: z
    .strictObject({ maxSize: z.string().max(200) })
    .nullable()
    .meta({ description: 'Null switches it off. It takes the right to change a size.' }),
}).partial();

export const NewEnvironment = EnvironmentSettings.partial().extend({
  name: Slug,
  hosting: Hosting.default('managed'),
  legacyResources: WorkerResources.optional(),
});
export type NewEnvironment = z.infer<typeof NewEnvironment>;

export const Environment = z
  .object({
    id: Id,
    projectId: Id,
    name: Slug,
    hosting: Hosting,
    ...EnvironmentSettings.shape,
    legacyResources: Resources.nullable(),
    status: z.enum(['not_deployed', 'running', 'stopped']),
    size: MarkedSize.nullable().meta({ description: 'What is set, and so what the next rollout gets.' }),
    sizeSource: SizeSource.nullable(),
    deployedSize: Size.nullable().meta({ description: 'That of `deploymentId`.' }),
    activeSize: Size.nullable().meta({
      description: 'That of the active deployment, which a rollout may be replacing.',
    }),
    deploymentId: Id.nullable().meta({ description: 'The deployment that is rolling out, or else the active one.' }),
    escalation: z.object({ maxSize: Slug }).nullable(),
    cannotStart: CannotStart,
    createdAt: Timestamp,
  })
  .meta({ id: 'Environment' });
export type Environment = z.infer<typeof Environment>;
