import type { Link, User } from '@berthage/contracts';
import { newId, Problem, type Queries, type Rows } from '@berthage/platform';
import { hashToken, newToken } from './tokens';

const LINKS = {
  sign_in: { page: 'sign-in', lifeMs: 15 * 60_000 },
  password_reset: { page: 'reset-password', lifeMs: 86_400_000 },
};

export function toUser({ id, email, name, operator }: Rows.User): User {
  return { id, email, name, operator };
}

export async function getUser(db: Queries, id: string): Promise<Rows.User> {
  const user = await db.user.findUnique({ where: { id } });
  if (user === null) throw Problem.notFound(`The user ${id}`);
  return user;
}

/** Whatever gives an account a new way in takes this first, so that a password reset comes wholly before or after it. */
export async function lockUser(tx: Queries, id: string): Promise<void> {
  await tx.$executeRaw`SELECT FROM users WHERE id = ${id} FOR NO KEY UPDATE`;
}

export async function insertUser(
  tx: Queries,
  fields: { email: string; name: string; passwordHash?: string },
): Promise<Rows.User> {
  const [user] = await tx.user.createManyAndReturn({ data: { id: newId('usr'), ...fields }, skipDuplicates: true });
  if (user === undefined) throw emailTaken(fields.email);
  return user;
}

export function emailTaken(email: string): Problem {
  return new Problem('ALREADY_EXISTS', `${email} already has an account. Sign in, then accept the invitation.`);
}

/** Replaces the user's earlier link of that purpose. The token is in the fragment, which reaches no proxy's log. */
export async function issueLink(tx: Queries, userId: string, purpose: Rows.LinkPurpose, origin: string): Promise<Link> {
  const { page, lifeMs } = LINKS[purpose];
  const [token, expiresAt] = [newToken('lnk'), new Date(Date.now() + lifeMs)];
  await tx.userLink.deleteMany({ where: { userId, purpose } });
  await tx.userLink.create({ data: { tokenHash: hashToken(token), purpose, userId, expiresAt } });
  return { url: `${origin}/${page}#${token}`, expiresAt: expiresAt.toISOString() };
}

export async function useLink(tx: Queries, purpose: Rows.LinkPurpose, token: string): Promise<Rows.User> {
  const [link] = await tx.$queryRaw<{ userId: string }[]>`
    DELETE FROM user_links WHERE token_hash = ${hashToken(token)} AND purpose::text = ${purpose} AND expires_at > now()
    RETURNING user_id AS "userId"`;
  if (link === undefined) throw new Problem('UNAUTHENTICATED', 'This link has been used or replaced, or has expired.');
  return getUser(tx, link.userId);
}
