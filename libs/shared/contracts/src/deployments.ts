import { z } from 'zod';
import { Id, Slug, text, Timestamp } from './common';
import { DrainGraces, Scale } from './environments';
import { Size, SizeSource } from './sizes';

export const HELD_BACK_NOTE = 'No worker can start while the host is short of memory (HOST_MEMORY_LOW).';

export const Artifact = z
  .object({
    id: Id,
    digest: z
      .string()
      .meta({ description: 'Of the archive. For an image it is of the name, not the registry’s digest.' }),
    image: z.string().nullable().meta({ description: 'Set for an image, which has no command and no files here.' }),
    command: z.string(),
    install: z.string().nullable(),
    packedBytes: z.int(),
    unpackedBytes: z.int(),
    fileCount: z.int(),
    createdAt: Timestamp,
  })
  .meta({ id: 'Artifact' });
export type Artifact = z.infer<typeof Artifact>;

export const ImageRequest = z.strictObject({
  image: z
    .string()
    .max(500)
    .regex(/^[a-z\d][\w.:/-]*(@sha256:[a-f\d]{64})?$/i),
});

export const DeploymentSource = z.strictObject({ commit: text(200), ref: text(500), message: text(2000) }).partial();
export type DeploymentSource = z.infer<typeof DeploymentSource>;

export const DeployRequest = Scale.extend(DrainGraces.shape)
  .partial()
  .extend({ artifactId: Id, source: DeploymentSource.optional() });
export const PromoteRequest = DrainGraces.partial().extend({ deploymentId: Id });
export const RollbackRequest = PromoteRequest.partial();

export const DeploymentReason = z.enum(['deploy', 'promote', 'rollback', 'resize', 'secrets', 'start']);
export type DeploymentReason = z.infer<typeof DeploymentReason>;

export const DeploymentStatus = z.enum(['rolling_out', 'active', 'superseded', 'failed', 'stopped']);
export type DeploymentStatus = z.infer<typeof DeploymentStatus>;

export const DeploymentError = z.object({
  code: z.enum([
    'STARTUP_OOM',
    'STARTUP_FAILED',
    'STARTUP_TIMED_OUT',
    'START_REFUSED',
    'INSTALL_FAILED',
    'HOST_MEMORY_LOW',
    'ROLLOUT_TIMED_OUT',
  ]),
  message: z.string(),
  lastLogLines: z.array(z.string()),
});
export type DeploymentError = z.infer<typeof DeploymentError>;

export const Deployment = z
  .object({
    id: Id,
    projectId: Id,
    environment: Slug,
    artifactId: Id,
    source: DeploymentSource.nullable(),
    createdBy: Id,
    reason: DeploymentReason,
    size: Size,
    sizeSource: SizeSource,
    status: DeploymentStatus,
    waitingFor: z.string().nullable().meta({ description: 'What a rollout needs for its next step, in words.' }),
    healthy: z.boolean(),
    workers: z.object({ starting: z.int(), ready: z.int(), draining: z.int() }),
    workflows: z.array(z.string()).nullable().meta({ description: 'Null until a worker has become ready.' }),
    notes: z.array(z.string()),
    error: DeploymentError.nullable(),
    createdAt: Timestamp,
    activatedAt: Timestamp.nullable(),
    endedAt: Timestamp.nullable(),
  })
  .meta({ id: 'Deployment' });
export type Deployment = z.infer<typeof Deployment>;
