import type { Role } from './access';
import type { TokenScope } from './credentials';

export interface Rule {
  /** The lowest role that holds the permission. */
  role: Role | 'operator';
  /** An operator holds it too, with no role. */
  operator?: true;
  /** The scopes that give it to a service token. */
  scopes?: readonly TokenScope[];
  /** A token that is bound to one environment holds it for the whole project all the same. */
  projectWide?: true;
}

/** Each operation names one of these. */
export const permissions = {
  oversee: {
    role: 'viewer',
    operator: true,
    scopes: ['read', 'run', 'deploy', 'secrets', 'worker'],
    projectWide: true,
  },
  inspect: { role: 'viewer', scopes: ['read', 'deploy'], projectWide: true },
  read: { role: 'viewer', scopes: ['read'] },
  read_runs: { role: 'viewer', scopes: ['read', 'run'] },
  read_rollouts: { role: 'viewer', scopes: ['read', 'deploy'] },
  list_secrets: { role: 'viewer', scopes: ['read', 'secrets'] },
  list_members: { role: 'viewer' },
  run: { role: 'developer', scopes: ['run'] },
  upload: { role: 'developer', scopes: ['deploy'], projectWide: true },
  deploy: { role: 'developer', scopes: ['deploy'] },
  set_secrets: { role: 'developer', scopes: ['secrets'] },
  work: { role: 'developer', scopes: ['worker'] },
  resize: { role: 'developer' },
  administer: { role: 'admin' },
  own: { role: 'owner', operator: true },
  operate: { role: 'operator' },
} as const satisfies Record<string, Rule>;
export type Permission = keyof typeof permissions;

const RANK: Record<Role, number> = { viewer: 1, developer: 2, admin: 3, owner: 4 };

export function isAtLeast(role: Role, least: Role): boolean {
  return RANK[role] >= RANK[least];
}
