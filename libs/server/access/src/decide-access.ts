import { isAtLeast, type Permission, permissions, type Role, type Rule, type TokenScope } from '@berthage/contracts';
import type { Person, Principal, Service } from './principal';

/** What a request touches. With no id at all it is the installation itself. */
export interface Scope {
  orgId?: string;
  projectId?: string;
  /** Either of these two says which environment. With neither, the request reaches all of a project's. */
  environmentId?: string;
  environment?: string;
}

export type AccessDecision =
  | { kind: 'allowed' | 'hidden' | 'suspended' | 'needs_person' }
  | { kind: 'needs_role'; role: Role | 'operator' }
  | { kind: 'needs_scope'; scopes: readonly TokenScope[] }
  | { kind: 'other_environment'; own: string };

export function decideAccess(principal: Principal, permission: Permission, scope: Scope): AccessDecision {
  return principal.token
    ? decideForService(principal.token, permissions[permission], scope)
    : decideForPerson(principal, permission, scope);
}

/** An operator sees that projects exist and what they use, but needs a role like anyone else to look inside. */
function decideForPerson({ user, grants }: Person, permission: Permission, scope: Scope): AccessDecision {
  const rule: Rule = permissions[permission];
  if (user.operator && (rule.role === 'operator' || rule.operator)) return { kind: 'allowed' };

  const inOrg = grants.filter(({ orgId }) => orgId === scope.orgId);
  const held = inOrg.filter(({ projectId }) => projectId === null || projectId === scope.projectId);
  // A member of one project knows of its organization, but not of its other projects.
  const known = scope.projectId === undefined ? inOrg : held;
  if (known.length === 0 && scope.orgId !== undefined && !user.operator) return { kind: 'hidden' };
  if (permission === 'oversee' && scope.projectId === undefined) return { kind: 'allowed' };
  if (known.some(({ isSuspended }) => isSuspended)) return { kind: 'suspended' };

  const least = rule.role;
  const isAllowed = least !== 'operator' && held.some(({ role }) => isAtLeast(role, least));
  return isAllowed ? { kind: 'allowed' } : { kind: 'needs_role', role: least };
}

function decideForService(token: Service['token'], rule: Rule, scope: Scope): AccessDecision {
  const isElsewhere = (id: string | undefined, own: string): boolean => id !== undefined && id !== own;
  if (isElsewhere(scope.orgId, token.orgId) || isElsewhere(scope.projectId, token.projectId)) return { kind: 'hidden' };
  if (token.isSuspended) return { kind: 'suspended' };
  if (rule.scopes === undefined) return { kind: 'needs_person' };
  if (!rule.scopes.some((one) => token.scopes.includes(one))) return { kind: 'needs_scope', scopes: rule.scopes };
  if (token.environment === null || rule.projectWide) return { kind: 'allowed' };

  const isOwn =
    scope.environmentId === undefined
      ? scope.environment === token.environment
      : scope.environmentId === token.environmentId;
  return isOwn ? { kind: 'allowed' } : { kind: 'other_environment', own: token.environment };
}

/** The highest of the roles, or undefined if there is none. */
export function highestRole(roles: readonly (Role | null)[]): Role | undefined {
  return roles.reduce<Role | undefined>(
    (best, role) => (role !== null && (best === undefined || isAtLeast(role, best)) ? role : best),
    undefined,
  );
}
