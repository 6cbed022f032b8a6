import type { CredentialKind, Role, TokenScope, User } from '@berthage/contracts';

export interface Grant {
  orgId: string;
  orgSlug: string;
  projectId: string | null;
  role: Role;
  isSuspended: boolean;
}

interface Credential {
  credentialId: string;
  kind: CredentialKind;
  name: string;
  expiresAt: Date | null;
}

/** A user, with the rights that they hold through one session or key. */
export interface Person extends Credential {
  user: User;
  grants: readonly Grant[];
  /** A key with fewer rights than its owner, which must not be able to get more. */
  isRestricted: boolean;
  token: null;
}

export interface Service extends Credential {
  user: null;
  token: {
    orgId: string;
    projectId: string;
    environmentId: string | null;
    environment: string | null;
    scopes: readonly TokenScope[];
    isSuspended: boolean;
  };
}

export type Principal = Person | Service;

export function nameOf({ email, name }: User): string {
  return email ?? name;
}

/** Whose share of the server a request uses. A project's service tokens and workers have one together, and a person has their own. */
export function tenantOf(principal: Principal): string {
  return principal.user === null ? principal.token.projectId : principal.user.id;
}

/** The id that a record names as its maker: the user's, or the service token's. */
export function actorIdOf(principal: Principal): string {
  return principal.user?.id ?? principal.credentialId;
}
