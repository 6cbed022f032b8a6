import { z } from 'zod';
import { Id, Resources, Slug, Timestamp } from './common';

export const Role = z.enum(['viewer', 'developer', 'admin', 'owner']);
export type Role = z.infer<typeof Role>;

export const Me = z.object({
  user: z.object({ id: Id, email: z.string().nullable(), name: z.string(), operator: z.boolean() }),
  credential: z.object({ id: Id, kind: z.enum(['personal_key']) }),
  roles: z.array(z.object({ org: Slug, projectId: Id.nullable(), role: Role })),
});
export type Me = z.infer<typeof Me>;

export const Org = z.object({ id: Id, slug: Slug, plan: Slug, createdAt: Timestamp }).meta({ id: 'Org' });
export type Org = z.infer<typeof Org>;

export const AuditEntry = z
  .object({
    id: Id,
    action: z.string(),
    projectId: Id.nullable(),
    target: z.string(),
    userId: Id.nullable(),
    credentialId: Id,
    requestId: z.string(),
    before: z.unknown(),
    after: z.unknown(),
    createdAt: Timestamp,
  })
  .meta({ id: 'AuditEntry' });
export type AuditEntry = z.infer<typeof AuditEntry>;

export const Project = z
  .object({ id: Id, org: Slug, slug: Slug, quota: Resources, createdAt: Timestamp })
  .meta({ id: 'Project' });
export type Project = z.infer<typeof Project>;
