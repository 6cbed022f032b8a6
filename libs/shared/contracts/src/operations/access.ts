import { z } from 'zod';
import * as access from '../access';
import { Id, pageOf, PageQuery, Slug } from '../common';
import * as credentials from '../credentials';
import { InstallationWarnings } from '../installation-warnings';
import { SecretKeys } from '../secrets';
import { Conditional, Force, listOf, type Operations, SlugOnly } from './operation';

const auditLog = { query: access.AuditFilter, response: pageOf(access.AuditEntry) } as const;

export const accessOperations = {
  listOrgs: { summary: 'List organizations', access: 'signed_in', ...listOf(access.Org) },
  createOrg: {
    summary: 'Create an organization',
    access: 'operate',
    body: SlugOnly,
    response: access.Org,
    status: 201,
  },
  getOrg: { summary: 'Get an organization', access: 'oversee', response: access.Org },
  updateOrg: {
    summary: 'Move an organization to a plan, suspend it or resume it',
    access: 'operate',
    query: Conditional,
    body: z.strictObject({ plan: Slug, suspended: z.boolean() }).partial(),
    response: access.Org,
  },
  deleteOrg: { summary: 'Delete an organization with its projects', access: 'own', query: Force },
  listAuditEntries: { summary: 'Search an organization’s audit log, newest first', access: 'administer', ...auditLog },
  listProjectAuditEntries: { summary: 'Search a project’s audit log, newest first', access: 'administer', ...auditLog },

  listMembers: { summary: 'List an organization’s members', access: 'list_members', ...listOf(access.Member) },
  setMemberRole: {
    summary: 'Change a member’s role',
    access: 'administer',
    query: Conditional,
    body: z.strictObject({ role: access.Role }),
    response: access.Member,
  },
  removeMember: {
    summary: 'Remove a member, and list what they made that goes on working',
    access: 'administer',
    query: Conditional,
    response: credentials.LeftBehind,
  },
  leaveOrg: { summary: 'Leave an organization', access: 'account' },
  listInvitations: { summary: 'List open invitations', access: 'administer', ...listOf(access.Invitation) },
  createInvitation: {
    summary: 'Make a link that lets someone join',
    access: 'administer',
    body: access.NewInvitation,
    response: access.Invitation.extend(access.Link.shape),
    status: 201,
  },
  revokeInvitation: { summary: 'Withdraw an invitation', access: 'administer' },

  listProjectMembers: {
    summary: 'List who has a role in a project',
    access: 'list_members',
    ...listOf(access.ProjectMember),
  },
  setProjectRole: {
    summary: 'Grant or raise a member’s role in one project',
    access: 'administer',
    query: Conditional,
    body: z.strictObject({ role: access.ProjectRole }),
    response: access.ProjectMember,
  },
  clearProjectRole: {
    summary: 'Take back a role in one project, and list what they made that goes on working',
    access: 'administer',
    query: Conditional,
    response: credentials.LeftBehind,
  },

  listServiceTokens: { summary: 'List service tokens', access: 'administer', ...listOf(credentials.ServiceToken) },
  createServiceToken: {
    summary: 'Create a service token',
    access: 'administer',
    body: credentials.NewServiceToken,
    response: credentials.IssuedServiceToken,
    status: 201,
  },
  revokeServiceToken: { summary: 'Revoke a service token', access: 'administer' },
  listTrusts: {
    summary: 'List the CI issuers that a project trusts',
    access: 'administer',
    ...listOf(credentials.Trust),
  },
  createTrust: {
    summary: 'Let CI jobs exchange their OIDC token for a service token',
    access: 'administer',
    body: credentials.NewTrust,
    response: credentials.Trust,
    status: 201,
  },
  deleteTrust: { summary: 'End a trust, and revoke its tokens', access: 'administer' },

  listUsers: {
    summary: 'List users',
    access: 'operate',
    query: PageQuery.extend({ email: access.Email.optional() }),
    response: pageOf(access.User),
  },
  createPasswordReset: {
    summary: 'Make a link that sets a user’s password',
    access: 'operate',
    response: access.Link,
    status: 201,
  },
  listOperators: { summary: 'List operators', access: 'operate', ...listOf(access.User) },
  addOperator: {
    summary: 'Make a user an operator',
    access: 'operate',
    body: z.strictObject({ userId: Id }),
    response: access.User,
    status: 201,
  },
  removeOperator: { summary: 'Make an operator an ordinary user', access: 'operate' },
  listAllAuditEntries: { summary: 'Search the whole audit log, newest first', access: 'operate', ...auditLog },
  listWarnings: {
    summary: 'List what an operator should put right',
    access: 'operate',
    response: InstallationWarnings,
  },
  getSecretKeys: { summary: 'Show which keys secrets are encrypted under', access: 'operate', response: SecretKeys },
  rotateSecretKey: { summary: 'Move all secrets under the newest key', access: 'operate', response: SecretKeys },
} as const satisfies Operations;
