import type { Permission, Role } from '@berthage/contracts';

export interface Grant {
  orgId: string;
  orgSlug: string;
  projectId: string | null;
  role: Role;
}

export interface Principal {
  credentialId: string;
  user: { id: string; email: string | null; name: string; operator: boolean };
  grants: readonly Grant[];
}

/** What a request touches. With neither id it is the installation itself. */
export interface Scope {
  orgId?: string;
  projectId?: string;
}

export type AccessDecision = { kind: 'allowed' } | { kind: 'hidden' } | { kind: 'forbidden'; needs: Role | 'operator' };

const RANK: Record<Role, number> = { viewer: 1, developer: 2, admin: 3, owner: 4 };

const LEAST_ROLE: Record<Permission, Role | 'operator'> = {
  oversee: 'viewer',
  read: 'viewer',
  run: 'developer',
  deploy: 'developer',
  resize: 'developer',
  administer: 'admin',
  operate: 'operator',
};

/** An operator sees that projects exist and what they use, but needs a role like anyone else to look inside. */
export function decideAccess({ user, grants }: Principal, permission: Permission, scope: Scope): AccessDecision {
  if (user.operator && (permission === 'operate' || permission === 'oversee')) return { kind: 'allowed' };
  const held = grants.filter(
    ({ orgId, projectId }) => orgId === scope.orgId && (projectId ?? scope.projectId) === scope.projectId,
  );
  if (held.length === 0 && scope.orgId !== undefined && !user.operator) return { kind: 'hidden' };
  const needs = LEAST_ROLE[permission];
  const isAllowed = needs !== 'operator' && held.some(({ role }) => RANK[role] >= RANK[needs]);
  return isAllowed ? { kind: 'allowed' } : { kind: 'forbidden', needs };
}
