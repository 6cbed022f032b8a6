import { z } from 'zod';
import { Name, Role, User } from './access';
import { Id, Slug, text, Timestamp } from './common';

export const TokenScope = z.enum(['read', 'run', 'deploy', 'secrets', 'worker']);
export type TokenScope = z.infer<typeof TokenScope>;

const Scopes = z.array(TokenScope).min(1, 'must name at least one scope').max(20);
const Expiry = Timestamp.refine((time) => Date.parse(time) > Date.now(), 'must be in the future');
const ShownOnce = { token: z.string().meta({ description: 'Shown once.' }) };

const Held = z.object({
  id: Id,
  name: z.string(),
  hint: z.string().meta({ description: 'How the credential starts.' }),
  createdAt: Timestamp,
  expiresAt: Timestamp.nullable(),
  lastUsedAt: Timestamp.nullable().meta({ description: 'To the minute.' }),
});

export const NewPersonalKey = z.strictObject({
  name: Name,
  role: Role.optional().meta({ description: 'The key holds no higher role than this.' }),
  org: Slug.optional().meta({ description: 'The key works in this organization only.' }),
  expiresAt: Expiry.optional(),
});
export type NewPersonalKey = z.infer<typeof NewPersonalKey>;

export const PersonalKey = Held.extend({ role: Role.nullable(), org: Slug.nullable() }).meta({ id: 'PersonalKey' });
export type PersonalKey = z.infer<typeof PersonalKey>;
export const IssuedPersonalKey = PersonalKey.extend(ShownOnce);

export const NewServiceToken = z.strictObject({
  name: Name,
  scopes: Scopes,
  environment: Slug.optional(),
  expiresAt: Expiry.optional(),
});
export type NewServiceToken = z.infer<typeof NewServiceToken>;

const Rights = { projectId: Id, environment: Slug.nullable(), scopes: z.array(TokenScope), createdBy: Id };

export const ServiceToken = Held.extend(Rights).meta({ id: 'ServiceToken' });
export type ServiceToken = z.infer<typeof ServiceToken>;
export const IssuedServiceToken = ServiceToken.extend(ShownOnce);
export type IssuedServiceToken = z.infer<typeof IssuedServiceToken>;

export const NewTrust = z.strictObject({
  name: Name,
  issuer: text(500),
  audience: text(500).optional().meta({ description: 'By default, the id of the trust.' }),
  claims: z
    .record(text(200), z.union([text(500), z.array(text(500)).min(1).max(50)]))
    .meta({ description: 'Each claim must equal its value, or one of them.' }),
  scopes: Scopes,
  environment: Slug.optional(),
  tokenLifetimeMs: z.int().min(60_000).max(21_600_000).default(900_000),
});
export type NewTrust = z.infer<typeof NewTrust>;

export const Trust = z
  .object({
    id: Id,
    name: z.string(),
    issuer: z.string(),
    audience: z.string(),
    claims: z.record(z.string(), z.array(z.string())),
    ...Rights,
    tokenLifetimeMs: z.int(),
    createdAt: Timestamp,
  })
  .meta({ id: 'Trust' });
export type Trust = z.infer<typeof Trust>;

/** What a person made that goes on working without them. */
export const LeftBehind = z.object({
  serviceTokens: z.array(ServiceToken),
  trusts: z.array(Trust),
  webhooks: z.array(z.object({ id: Id, projectId: Id, url: z.string() })),
  endpoints: z.array(z.object({ projectId: Id, environment: Slug, url: z.string() })),
  secrets: z
    .array(z.object({ projectId: Id, environment: Slug.nullable(), name: z.string() }))
    .meta({ description: 'Those whose present value they set, and so may know.' }),
});
export type LeftBehind = z.infer<typeof LeftBehind>;

export const CredentialKind = z.enum(['personal_key', 'session', 'service_token']);
export type CredentialKind = z.infer<typeof CredentialKind>;

export const Me = z
  .object({
    user: User.extend({ hasPassword: z.boolean(), hasOidc: z.boolean() })
      .nullable()
      .meta({ description: 'Null for a service token.' }),
    credential: z.object({
      id: Id,
      kind: CredentialKind,
      name: z.string(),
      expiresAt: Timestamp.nullable(),
      projectId: Id.nullable(),
      environment: Slug.nullable(),
      scopes: z.array(TokenScope),
    }),
    roles: z.array(z.object({ org: Slug, projectId: Id.nullable(), role: Role })),
  })
  .meta({ id: 'Me' });
export type Me = z.infer<typeof Me>;
