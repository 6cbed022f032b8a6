import { z } from 'zod';
import { Id, Resources, Slug, text } from './common';

/** The numbers of a size, as a deployment, a worker or an attempt holds them. `name` is null for legacy resources. */
export const Size = z
  .object({
    name: Slug.nullable(),
    label: z.string(),
    cpuMillis: z.int(),
    memoryMib: z.int(),
    memoryRequestMib: z.int(),
    priceMicrosPerHour: z.int().nullable(),
  })
  .meta({ id: 'Size' });
export type Size = z.infer<typeof Size>;

export const MarkedSize = Size.extend({ offered: z.boolean(), default: z.boolean() }).meta({ id: 'MarkedSize' });
export type MarkedSize = z.infer<typeof MarkedSize>;

export const CatalogueSize = MarkedSize.extend({ name: Slug }).meta({ id: 'CatalogueSize' });
export type CatalogueSize = z.infer<typeof CatalogueSize>;

export const WorkerResources = z.strictObject({
  cpuMillis: z.int().min(10).max(1_024_000),
  memoryMib: z.int().min(64).max(4_194_304),
});

/** Up to a million units, for currencies whose unit is small. */
export const PriceMicros = z.int().min(0).max(1e12);

export const SizeEdit = WorkerResources.extend({
  label: text(60),
  memoryRequestMib: z.int().min(16).max(4_194_304),
  priceMicrosPerHour: PriceMicros.nullable(),
  offered: z.boolean(),
  default: z.literal(true, 'can only be set to true: make another size the default instead'),
}).partial();
export type SizeEdit = z.infer<typeof SizeEdit>;

export const NewSize = SizeEdit.extend({ name: Slug, ...WorkerResources.shape, default: z.boolean().optional() });
export type NewSize = z.infer<typeof NewSize>;

export const QuotaLimit = z.strictObject({ cpuMillis: z.int32().min(0), memoryMib: z.int32().min(0) });
export const PlanLimits = QuotaLimit.extend({ maxProjects: z.int32().min(0) });
export const Plan = z.object({ name: Slug, ...PlanLimits.shape }).meta({ id: 'Plan' });
export type Plan = z.infer<typeof Plan>;

export const SizeSource = z.enum(['environment', 'project', 'last_deployed', 'default']);
export type SizeSource = z.infer<typeof SizeSource>;

export const Hosting = z.enum(['managed', 'customer', 'serverless']);
export type Hosting = z.infer<typeof Hosting>;

export const SizeSettings = z.object({
  default: CatalogueSize.nullable(),
  environments: z.array(
    z.object({
      name: Slug,
      hosting: Hosting,
      size: MarkedSize.nullable(),
      source: SizeSource.nullable(),
      deployedSize: Size.nullable().meta({ description: 'Differs from `size` after an edit to the catalogue.' }),
    }),
  ),
});
export type SizeSettings = z.infer<typeof SizeSettings>;

export const Quota = z
  .object({
    limit: Resources,
    source: z.enum(['plan', 'override']),
    used: Resources,
    environments: z.array(
      z.object({
        name: Slug,
        countedWorkers: z.int().meta({ description: 'Its maximum, and one for rollouts.' }),
        size: Size.nullable(),
        used: Resources,
        reserved: Resources,
      }),
    ),
  })
  .meta({ id: 'Quota' });
export type Quota = z.infer<typeof Quota>;

export const CannotStart = z
  .string()
  .optional()
  .meta({ description: 'Only for a stopped environment whose start would be refused: why.' });

export const EnvironmentChange = z.object({
  environment: Slug,
  from: Size,
  to: Size,
  source: SizeSource,
  replacesWorkers: z.boolean(),
  deploymentId: Id.nullable(),
  cannotStart: CannotStart,
});
export type EnvironmentChange = z.infer<typeof EnvironmentChange>;

export const ChangeReport = z
  .object({
    dryRun: z.boolean(),
    changes: z.array(EnvironmentChange),
    codeFrom: Id.optional().meta({ description: 'In a preview of a rollback: the deployment that it goes back to.' }),
    quota: z.object({
      limit: Resources,
      before: Resources,
      during: Resources.meta({ description: 'While workers are being replaced.' }),
      after: Resources,
    }),
  })
  .meta({ id: 'ChangeReport' });
export type ChangeReport = z.infer<typeof ChangeReport>;

export const SizeChangeReport = ChangeReport.extend({
  unsafeCalls: z.array(z.object({ environment: Slug, tool: z.string(), count: z.int() })),
  peaksAbove: z.array(z.object({ environment: Slug, workflow: z.string(), runs: z.int(), peakMemoryMib: z.int() })),
}).meta({ id: 'SizeChangeReport' });
export type SizeChangeReport = z.infer<typeof SizeChangeReport>;
