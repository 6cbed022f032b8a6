import { type Queries, type Rows, Statement } from '@berthage/platform';
import { getUser } from '../users.store';

type Identity = Pick<Rows.Identity, 'issuer' | 'subject'>;

const LOCK_IDENTITY = new Statement<Identity, { userId: string }>(
  'lock-identity',
  'SELECT user_id AS "userId" FROM identities WHERE issuer = @issuer AND subject = @subject FOR SHARE',
);

/**
 * Finds the identity's user, and locks the identity until the commit. A password reset deletes identities, so it waits
 * for a sign-in that is under way, and then revokes that sign-in's session with the rest.
 */
export async function lockIdentity(tx: Queries, { issuer, subject }: Identity): Promise<Rows.User | undefined> {
  const found = await LOCK_IDENTITY.first(tx, { issuer, subject });
  return found && getUser(tx, found.userId);
}

export async function insertIdentity(tx: Queries, { issuer, subject }: Identity, userId: string): Promise<void> {
  await tx.identity.create({ data: { issuer, subject, userId } });
}

/** Does nothing if the identity already belongs to someone. */
export async function linkIdentity(tx: Queries, { issuer, subject }: Identity, userId: string): Promise<void> {
  await tx.identity.createMany({ data: { issuer, subject, userId }, skipDuplicates: true });
}

export async function deleteIdentitiesOf(tx: Queries, userId: string): Promise<void> {
  await tx.identity.deleteMany({ where: { userId } });
}
