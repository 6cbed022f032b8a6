import type { AuditEntry, User } from '@berthage/contracts';
import { newId, type Queries } from '@berthage/platform';
import type { Visitor } from '../caller';
import { nameOf, type Principal } from '../principal';

export type Actor = Pick<AuditEntry, 'actor' | 'userId' | 'credentialId'>;

export interface Audited {
  target: string;
  orgId?: string | undefined;
  projectId?: string | undefined;
  outcome?: AuditEntry['outcome'];
  before?: object | null;
  after?: object | null;
}

export function actorOf({ user, name, credentialId }: Principal): Actor {
  return { actor: user ? nameOf(user) : name, userId: user?.id ?? null, credentialId };
}

/** A user who is signing in, and so came with no credential. */
export function asUser(user: User): Actor {
  return { actor: nameOf(user), userId: user.id, credentialId: null };
}

export async function appendAuditEntry(
  db: Queries,
  { operation, requestId, address }: Pick<Visitor, 'requestId' | 'address'> & { operation: string },
  actor: Actor,
  { before, after, ...entry }: Audited,
): Promise<void> {
  const action = operation.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const states = { before: before ?? undefined, after: after ?? undefined };
  await db.auditEntry.createMany({
    data: { id: newId('aud'), action, requestId, address, ...actor, ...entry, ...states },
  });
}
