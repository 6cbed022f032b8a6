import { isAtLeast, type Me, type Permission, permissions, type Rule } from '@berthage/contracts';

/** Decides only what is offered. The server decides what is allowed. */
export function holds(me: Me, permission: Permission, org: string, projectId?: string): boolean {
  const { role: least, operator }: Rule = permissions[permission];
  if (me.user?.operator && (least === 'operator' || operator)) return true;
  return me.roles.some(
    (held) =>
      held.org === org &&
      (held.projectId === null || held.projectId === projectId) &&
      least !== 'operator' &&
      isAtLeast(held.role, least),
  );
}
