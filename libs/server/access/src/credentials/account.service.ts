import type { BodyOf, Link, Me, User } from '@berthage/contracts';
import { Database, Problem } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION } from '../access.service';
import type { Caller } from '../caller';
import { requireAsExpected } from '../precondition';
import type { Person } from '../principal';
import { deleteLinksOf, issueLink } from '../sign-in/links.store';
import { hashPassword, isPassword } from '../sign-in/passwords';
import { countTry, forgiveTries } from '../sign-in/throttle.store';
import { getSignInMethods, getUser, isEmailTaken, savePasswordHash, saveProfile, toUser } from '../users.store';
import { revokeCredential, revokeOtherSessions } from './credentials.store';

const PASSWORD_TRIES = 10;

@Injectable()
export class Account {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  async describe(caller: Caller): Promise<Me> {
    const principal = await this.access.refreshed(caller);
    const { credentialId: id, kind, name, expiresAt, token } = principal;
    const credential = {
      id,
      kind,
      name,
      expiresAt: expiresAt?.toISOString() ?? null,
      projectId: token?.projectId ?? null,
      environment: token?.environment ?? null,
      scopes: [...(token?.scopes ?? [])],
    };
    if (principal.user === null) return { user: null, credential, roles: [] };

    return {
      user: { ...principal.user, ...(await getSignInMethods(this.database.queries, principal.user.id)) },
      credential,
      roles: principal.grants.map(({ orgSlug, projectId, role }) => ({ org: orgSlug, projectId, role })),
    };
  }

  /** An email cannot be changed: admins know their members by it, and no mail is sent that could prove a new one. */
  update(caller: Caller<Person>, { name, email }: BodyOf<'updateMe'>): Promise<User> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const before = await getUser(tx, caller.principal.user.id);
      requireAsExpected(caller, 'your account', toUser(before));
      if (email !== undefined && email !== before.email) {
        if (before.email !== null)
          throw Problem.invalid({ field: 'email', message: 'cannot be changed once it is set' });
        if (await isEmailTaken(tx, email)) throw new Problem('ALREADY_EXISTS', `${email} already has an account.`);
      }
      const after = toUser(await saveProfile(tx, before.id, { name, email }));
      return { result: after, audit: { target: after.id, before: toUser(before), after } };
    });
  }

  async setPassword(caller: Caller<Person>, { password, currentPassword }: BodyOf<'setPassword'>): Promise<void> {
    if (await this.access.firstAnswer(caller)) return;
    const db = this.database.queries;
    const { id, email, passwordHash: current } = await getUser(db, caller.principal.user.id);
    if (email === null) throw new Problem('INVALID_STATE', 'Set an email first: it is what you sign in with.');
    if (current !== null) {
      if (currentPassword === undefined) throw Problem.invalid({ field: 'currentPassword', message: 'is required' });
      await countTry(db, ['password', id], PASSWORD_TRIES);
      if (!(await isPassword(currentPassword, current)))
        throw Problem.invalid({ field: 'currentPassword', message: 'is wrong' });
      await forgiveTries(db, ['password', id]);
    }
    const passwordHash = await hashPassword(password);
    await this.access.change(caller, INSTALLATION, async (tx) => {
      await savePasswordHash(tx, id, passwordHash);
      await deleteLinksOf(tx, id);
      await revokeOtherSessions(tx, id, caller.principal.credentialId);
      return { result: null, audit: { target: id } };
    });
  }

  createSignInLink(caller: Caller<Person>): Promise<Link> {
    const { id } = caller.principal.user;
    return this.access.change(caller, INSTALLATION, async (tx) => ({
      result: await issueLink(tx, id, 'sign_in', caller.origin),
      audit: { target: id },
    }));
  }

  async signOut(caller: Caller): Promise<void> {
    const { credentialId, token } = caller.principal;
    await this.access.change(caller, INSTALLATION, async (tx) => {
      await revokeCredential(tx, credentialId);
      return { result: null, audit: { target: credentialId, orgId: token?.orgId, projectId: token?.projectId } };
    });
  }
}
