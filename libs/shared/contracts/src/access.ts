import { z } from 'zod';
import { Id, PageQuery, Resources, Slug, text, Timestamp } from './common';

export const Role = z.enum(['viewer', 'developer', 'admin', 'owner']);
export type Role = z.infer<typeof Role>;

export const ProjectRole = Role.exclude(['owner']);

export const Email = z
  .string()
  .trim()
  .toLowerCase()
  .pipe(text(254).regex(/^[^\s@\p{C}]+@[^\s@\p{C}]+$/u, 'is not an email address'));

export const Name = z.string().trim().pipe(text(100));

export const User = z
  .object({ id: Id, email: z.string().nullable(), name: z.string(), operator: z.boolean() })
  .meta({ id: 'User' });
export type User = z.infer<typeof User>;

export const Org = z
  .object({ id: Id, slug: Slug, plan: Slug, suspended: z.boolean(), createdAt: Timestamp })
  .meta({ id: 'Org' });
export type Org = z.infer<typeof Org>;

export const Project = z
  .object({ id: Id, org: Slug, slug: Slug, quota: Resources, createdAt: Timestamp })
  .meta({ id: 'Project' });
export type Project = z.infer<typeof Project>;

export const Member = z
  .object({
    user: User,
    role: Role.nullable().meta({ description: 'In the organization. Null for a member of some projects only.' }),
    projects: z.array(z.object({ projectId: Id, role: Role })),
  })
  .meta({ id: 'Member' });
export type Member = z.infer<typeof Member>;

export const ProjectMember = z
  .object({
    user: User,
    role: Role.meta({ description: 'The role in effect: the higher of the other two.' }),
    orgRole: Role.nullable(),
    projectRole: Role.nullable(),
  })
  .meta({ id: 'ProjectMember' });
export type ProjectMember = z.infer<typeof ProjectMember>;

export const NewInvitation = z.strictObject({ email: Email, role: Role, projectId: Id.optional() });
export type NewInvitation = z.infer<typeof NewInvitation>;

export const Invitation = z
  .object({
    id: Id,
    org: Slug,
    email: z.string(),
    role: Role,
    projectId: Id.nullable(),
    createdBy: Id,
    createdAt: Timestamp,
    expiresAt: Timestamp,
  })
  .meta({ id: 'Invitation' });
export type Invitation = z.infer<typeof Invitation>;

export const Link = z.object({
  url: z.string().meta({ description: 'Shown once. Its token is the part after the #.' }),
  expiresAt: Timestamp,
});
export type Link = z.infer<typeof Link>;

export const AuditOutcome = z.enum(['done', 'refused']);

export const AuditEntry = z
  .object({
    id: Id,
    action: z.string(),
    outcome: AuditOutcome,
    orgId: Id.nullable(),
    org: Slug.nullable(),
    projectId: Id.nullable(),
    project: Slug.nullable().meta({ description: 'Null too if the project is no longer stored.' }),
    target: z.string(),
    targetName: z.string().nullable().meta({ description: 'Where `target` is an id of something that has a name.' }),
    actor: z.string().meta({ description: 'The person’s email or name, or the token’s name, as it was then.' }),
    userId: Id.nullable(),
    credentialId: Id.nullable(),
    credentialName: z.string().nullable(),
    address: z.string(),
    requestId: z.string(),
    before: z.unknown(),
    after: z.unknown(),
    createdAt: Timestamp,
  })
  .meta({ id: 'AuditEntry' });
export type AuditEntry = z.infer<typeof AuditEntry>;

export const AuditFilter = PageQuery.extend({
  search: text(200).optional().meta({
    description: 'Each word must be part of the actor, the action, the target, its name or the project’s, in any case.',
  }),
  action: text(100).optional(),
  exceptAction: text(100).optional(),
  outcome: AuditOutcome.optional(),
  projectId: Id.optional(),
  target: text(300).optional(),
  actor: text(300).optional(),
  userId: Id.optional(),
  credentialId: Id.optional(),
  from: Timestamp.optional(),
  to: Timestamp.optional(),
});
export type AuditFilter = z.infer<typeof AuditFilter>;
