import {
  type AuditEntry,
  describeAuditedChange,
  describeLeftBehind,
  type LeftBehind,
  type Me,
  type Org,
  type PersonalKey,
  type ServiceToken,
  type Trust,
  type User,
} from '@berthage/contracts';
import type { ProjectName } from '../project-names';
import { ago, fields, indent, plain, sections, table } from '../terminal/text';

export const labelOf = ({ email, name }: User): string => plain(email ?? name);

export function expiry(expiresAt: string | null): string {
  if (expiresAt === null) return 'never';
  return `${expiresAt.slice(0, 16).replace('T', ' ')} UTC${Date.parse(expiresAt) < Date.now() ? ' (expired)' : ''}`;
}

const lastUse = (lastUsedAt: string | null): string => (lastUsedAt === null ? 'never' : ago(lastUsedAt));

export function identityView(
  { user, credential, roles }: Me,
  { url, source }: { url: string; source?: string },
  projectName: ProjectName,
): string {
  const { name, projectId, environment, scopes, expiresAt } = credential;
  return fields({
    Server: url,
    User: user && labelOf(user) + (user.operator ? ' (operator)' : ''),
    Id: user?.id,
    Roles: roles
      .map((held) => `${held.role} of ${held.projectId === null ? held.org : projectName(held.projectId)}`)
      .join(', '),
    'Service token': user === null && plain(name),
    Project: projectId && projectName(projectId),
    Environment: environment,
    Scopes: scopes.join(', '),
    Expires: expiresAt && expiry(expiresAt),
    'Key from': source,
  });
}

export function orgTable(orgs: readonly Org[]): string {
  return table(
    ['ORGANIZATION', 'PLAN', 'STATUS'],
    orgs.map(({ slug, plan, suspended }) => [slug, plan, suspended ? 'suspended' : 'active']),
  );
}

export function userTable(users: readonly User[]): string {
  return table(
    ['ID', 'EMAIL', 'NAME', 'OPERATOR'],
    users.map(({ id, email, name, operator }) => [id, plain(email ?? ''), plain(name), operator ? 'yes' : '']),
  );
}

export function keyTable(keys: readonly PersonalKey[]): string {
  return table(
    ['ID', 'NAME', 'KEY', 'LIMITED TO', 'EXPIRES', 'LAST USED'],
    keys.map(({ id, name, hint, role, org, expiresAt, lastUsedAt }) => [
      id,
      plain(name),
      hint,
      [role, org].filter(Boolean).join(' in '),
      expiry(expiresAt),
      lastUse(lastUsedAt),
    ]),
  );
}

export function tokenTable(tokens: readonly ServiceToken[]): string {
  return table(
    ['ID', 'NAME', 'TOKEN', 'SCOPES', 'ENVIRONMENT', 'EXPIRES', 'LAST USED'],
    tokens.map(({ id, name, hint, scopes, environment, expiresAt, lastUsedAt }) => [
      id,
      plain(name),
      hint,
      scopes.join(','),
      environment ?? 'all',
      expiry(expiresAt),
      lastUse(lastUsedAt),
    ]),
  );
}

export function trustTable(trusts: readonly Trust[]): string {
  const conditions = ({ claims }: Trust): string =>
    Object.entries(claims)
      .map(([claim, values]) => `${claim}=${values.join('|')}`)
      .join(' ');
  return table(
    ['ID', 'NAME', 'SCOPES', 'ENVIRONMENT', 'ISSUER', 'CLAIMS'],
    trusts.map((trust) => [
      trust.id,
      plain(trust.name),
      trust.scopes.join(','),
      trust.environment ?? 'all',
      plain(trust.issuer),
      plain(conditions(trust)),
    ]),
  );
}

export function leftBehindView(left: LeftBehind): string {
  const items = describeLeftBehind(left).map(({ what, command }) => `${plain(what)}\n${indent(command)}`);
  if (items.length === 0) return 'They leave behind no service token, trust, webhook, endpoint or secret.';
  return sections('These go on working without them, until you run the command under each:', indent(items.join('\n')));
}

export function auditTable(entries: readonly AuditEntry[]): string {
  return table(
    ['WHEN', 'BY', 'ACTION', 'IN', 'TARGET', 'CHANGE'],
    entries.map((entry) => [
      entry.createdAt,
      plain(entry.actor),
      entry.action + (entry.outcome === 'refused' ? ' (refused)' : ''),
      [entry.org, entry.project].filter(Boolean).join('/'),
      plain(entry.targetName ?? entry.target),
      plain(describeAuditedChange(entry).slice(0, 200)),
    ]),
  );
}
