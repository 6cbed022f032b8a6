import type { Page, PageQuery, User } from '@berthage/contracts';
import { newestFirst, newId, Problem, type Queries, type Rows, Statement, toPage } from '@berthage/platform';

const LOCK_USER = new Statement<{ id: string }>('lock-user', 'SELECT FROM users WHERE id = @id FOR NO KEY UPDATE');

const LOCK_PASSWORD = new Statement<{ id: string; passwordHash: string | null }>(
  'lock-password',
  'SELECT FROM users WHERE id = @id AND password_hash = @passwordHash FOR SHARE',
);

export interface UserFilter {
  email?: string;
  operator?: true;
}

export async function getUser(db: Queries, id: string): Promise<Rows.User> {
  const user = await db.user.findUnique({ where: { id } });
  if (user === null) throw Problem.notFound(`The user ${id}`);
  return user;
}

export function findUserByEmail(db: Queries, email: string): Promise<Rows.User | null> {
  return db.user.findUnique({ where: { email } });
}

export async function isEmailTaken(db: Queries, email: string): Promise<boolean> {
  return (await db.user.count({ where: { email } })) > 0;
}

export async function listUsers(db: Queries, { email, operator }: UserFilter, query: PageQuery): Promise<Page<User>> {
  return toPage(await db.user.findMany(newestFirst(query, { email, operator })), query, ({ id }) => id, toUser);
}

export async function getSignInMethods(db: Queries, id: string): Promise<{ hasPassword: boolean; hasOidc: boolean }> {
  const { passwordHash, identities } = await db.user.findUniqueOrThrow({
    where: { id },
    include: { identities: true },
  });
  return { hasPassword: passwordHash !== null, hasOidc: identities.length > 0 };
}

/** Whatever gives an account a new way in takes this first, so that a password reset comes wholly before or after it. */
export async function lockUser(tx: Queries, id: string): Promise<void> {
  await LOCK_USER.execute(tx, { id });
}

/** Keeps the password from changing until the commit. False if it has changed since `user` was read. */
export async function lockPassword(tx: Queries, { id, passwordHash }: Rows.User): Promise<boolean> {
  return (await LOCK_PASSWORD.execute(tx, { id, passwordHash })) > 0;
}

export async function insertUser(
  tx: Queries,
  fields: { email: string; name: string; passwordHash?: string },
): Promise<Rows.User> {
  const [user] = await tx.user.createManyAndReturn({ data: { id: newId('usr'), ...fields }, skipDuplicates: true });
  if (user === undefined) throw emailTaken(fields.email);
  return user;
}

export function saveProfile(tx: Queries, id: string, profile: { name?: string; email?: string }): Promise<Rows.User> {
  return tx.user.update({ where: { id }, data: profile });
}

export function savePasswordHash(tx: Queries, id: string, passwordHash: string): Promise<Rows.User> {
  return tx.user.update({ where: { id }, data: { passwordHash } });
}

export function emailTaken(email: string): Problem {
  return new Problem('ALREADY_EXISTS', `${email} already has an account. Sign in, then accept the invitation.`);
}

export function toUser({ id, email, name, operator }: Rows.User): User {
  return { id, email, name, operator };
}
