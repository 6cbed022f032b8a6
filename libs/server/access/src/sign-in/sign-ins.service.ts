import type { BodyOf, User } from '@berthage/contracts';
import { afterCommit, Database, Problem, type Queries, type Rows, Settings, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { appendAuditEntry, asUser } from '../audit/audit.store';
import type { Visitor } from '../caller';
import { issueCredential, revokeCredentialsOfUser } from '../credentials/credentials.store';
import { getOpenInvitation, acceptInvitation } from '../orgs/invitations.store';
import {
  emailTaken,
  findUserByEmail,
  insertUser,
  isEmailTaken,
  lockPassword,
  savePasswordHash,
  toUser,
} from '../users.store';
import { deleteDeviceLoginsOf } from './device-logins.store';
import { deleteIdentitiesOf } from './identities.store';
import { deleteLinksOf, redeemLink } from './links.store';
import { hashPassword, isPassword } from './passwords';
import { countTry, forgiveOneTry, forgiveTries } from './throttle.store';

/** A key that comes of signing in sits in a file on somebody's laptop, so it does not last for ever. */
const LOGIN_KEY_MS = 90 * 86_400_000;

// The tightest limit is on one address trying one email, so that a stranger elsewhere needs ten addresses to lock someone out.
const TRIES = { pair: 10, email: 100, address: 100 };

/** The token is a personal key if a name was given for one, and otherwise a session. */
export interface NewSignIn {
  user: User;
  token: string;
}

@Injectable()
export class SignIns {
  constructor(
    private readonly database: Database,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  async withPassword(visitor: Visitor, { email, password, keyName }: BodyOf<'signIn'>): Promise<NewSignIn> {
    const db = this.database.queries;
    const keys = { address: ['address', visitor.address], pair: [visitor.address, email], email: ['email', email] };
    for (const kind of ['address', 'pair', 'email'] as const) await countTry(db, keys[kind], TRIES[kind]);

    const user = await findUserByEmail(db, email);
    const wrong = new Problem('UNAUTHENTICATED', 'The email or the password is wrong.');
    const isRight = await isPassword(password, user?.passwordHash).catch(async (error: unknown) => {
      // A try that was never judged does not count.
      for (const key of Object.values(keys)) await forgiveOneTry(db, key);
      throw error;
    });
    if (!isRight || user === null) {
      if (user) await appendAuditEntry(db, visitor, asUser(user), { target: user.id, outcome: 'refused' });
      throw wrong;
    }
    await forgiveTries(db, keys.pair);
    await forgiveOneTry(db, keys.email);
    await forgiveOneTry(db, keys.address);
    return this.database.transaction(async (tx) => {
      // Checking a password is slow enough for a reset to have replaced it meanwhile.
      if (!(await lockPassword(tx, user))) throw wrong;
      return this.completeSignIn(tx, visitor, user, keyName);
    });
  }

  byLink(visitor: Visitor, { token, keyName }: BodyOf<'signInByLink'>): Promise<NewSignIn> {
    return this.database.transaction(async (tx) =>
      this.completeSignIn(tx, visitor, await redeemLink(tx, 'sign_in', token), keyName),
    );
  }

  /** A reset is how an account is taken back, so nothing that its last holder had goes on working. */
  async resetPassword(visitor: Visitor, { token, password, keyName }: BodyOf<'resetPassword'>): Promise<NewSignIn> {
    const db = this.database.queries;
    await countTry(db, ['address', visitor.address], TRIES.address);
    const passwordHash = await hashPassword(password);
    return this.database.transaction(async (tx) => {
      const { id: userId, email } = await redeemLink(tx, 'password_reset', token);
      const user = await savePasswordHash(tx, userId, passwordHash);
      await deleteIdentitiesOf(tx, userId);
      await deleteLinksOf(tx, userId);
      await deleteDeviceLoginsOf(tx, userId);
      // Credentials are revoked last. The deletions wait for any sign-in that is using one of those rows, so the
      // credential which that sign-in makes is revoked too.
      await revokeCredentialsOfUser(tx, userId);
      afterCommit(tx, () => this.wakeups.wake(`rights:${userId}`));
      await forgiveTries(tx, ['email', email ?? '']);
      await forgiveTries(tx, [visitor.address, email ?? '']);
      return this.completeSignIn(tx, visitor, user, keyName);
    });
  }

  async signUp(visitor: Visitor, { token, name, password, keyName }: BodyOf<'signUp'>): Promise<NewSignIn> {
    const db = this.database.queries;
    const { email } = await getOpenInvitation(db, token);
    // This refusal leaves the invitation usable and can be repeated at will, so it comes before the slow hash.
    if (await isEmailTaken(db, email)) throw emailTaken(email);
    await countTry(db, ['invitation', token], TRIES.pair);
    const passwordHash = await hashPassword(password);
    return this.database.transaction(async (tx) => {
      const user = await insertUser(tx, { email, name, passwordHash });
      await appendAuditEntry(tx, visitor, asUser(user), (await acceptInvitation(tx, token, user)).audit);
      return this.completeSignIn(tx, visitor, user, keyName);
    });
  }

  async completeSignIn(
    tx: Queries,
    visitor: Visitor,
    user: Rows.User,
    keyName: string | undefined,
  ): Promise<NewSignIn> {
    const [kind, lifeMs] =
      keyName === undefined
        ? (['session', this.settings.sessionMs] as const)
        : (['personal_key', LOGIN_KEY_MS] as const);
    const { row, token } = await issueCredential(tx, {
      kind,
      name: keyName ?? 'session',
      userId: user.id,
      createdBy: user.id,
      expiresAt: new Date(Date.now() + lifeMs),
    });
    await appendAuditEntry(tx, visitor, asUser(user), { target: row.id, after: { kind, name: keyName } });
    return { user: toUser(user), token };
  }
}
