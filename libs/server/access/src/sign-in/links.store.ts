import type { Link } from '@berthage/contracts';
import { Problem, type Queries, type Rows, Statement } from '@berthage/platform';
import { hashToken, newToken } from '../tokens';
import { getUser } from '../users.store';

const LINKS = {
  sign_in: { page: 'sign-in', lifeMs: 15 * 60_000 },
  password_reset: { page: 'reset-password', lifeMs: 86_400_000 },
};

const REDEEM_LINK = new Statement<{ tokenHash: string; purpose: Rows.LinkPurpose }, { userId: string }>(
  'redeem-link',
  `DELETE FROM user_links WHERE token_hash = @tokenHash AND purpose::text = @purpose AND expires_at > now()
  RETURNING user_id AS "userId"`,
);

/** Replaces the user's earlier link of that purpose. The token is in the fragment, which reaches no proxy's log. */
export async function issueLink(tx: Queries, userId: string, purpose: Rows.LinkPurpose, origin: string): Promise<Link> {
  const { page, lifeMs } = LINKS[purpose];
  const [token, expiresAt] = [newToken('lnk'), new Date(Date.now() + lifeMs)];
  await tx.userLink.deleteMany({ where: { userId, purpose } });
  await tx.userLink.create({ data: { tokenHash: hashToken(token), purpose, userId, expiresAt } });
  return { url: `${origin}/${page}#${token}`, expiresAt: expiresAt.toISOString() };
}

/** Deletes the link, so that it works once, and returns the user whom it was for. */
export async function redeemLink(tx: Queries, purpose: Rows.LinkPurpose, token: string): Promise<Rows.User> {
  const link = await REDEEM_LINK.first(tx, { tokenHash: hashToken(token), purpose });
  if (link === undefined) throw new Problem('UNAUTHENTICATED', 'This link has been used or replaced, or has expired.');
  return getUser(tx, link.userId);
}

export async function deleteLinksOf(tx: Queries, userId: string): Promise<void> {
  await tx.userLink.deleteMany({ where: { userId } });
}
