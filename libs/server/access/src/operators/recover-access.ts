import type { Link, User } from '@berthage/contracts';
import { newId, type Queries, StartupError } from '@berthage/platform';
import { appendAuditEntry } from '../audit/audit.store';
import { nameOf } from '../principal';
import { issueLink } from '../sign-in/links.store';
import { toUser } from '../users.store';
import { findOperators } from './operators.store';

/**
 * Makes a sign-in link for someone who has the database but no credential. `who` is an operator's id or email, and by
 * default the first operator.
 */
export async function issueRecoveryLink(
  tx: Queries,
  who: string | undefined,
  origin: string,
): Promise<Link & { user: User }> {
  const operators = await findOperators(tx);
  const user = operators.find(({ id, email }) => who === undefined || who === id || who.toLowerCase() === email);
  if (user === undefined) {
    const known = operators.map((operator) => `${operator.id} (${nameOf(operator)})`).join(', ');
    throw new StartupError(`There is no operator ${who ?? 'yet'}. The operators are: ${known || 'none'}.`);
  }
  await appendAuditEntry(
    tx,
    { operation: 'recoverAccess', requestId: newId('req'), address: 'local' },
    { actor: 'berthage auth recover', userId: null, credentialId: null },
    { target: user.id },
  );
  return { user: toUser(user), ...(await issueLink(tx, user.id, 'sign_in', origin)) };
}
