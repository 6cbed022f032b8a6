import type { Link, Me, Page, PersonalKey, ResponseOf, User } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { setCookie } from '../browser';
import type { Call, PersonalCall } from '../caller';
import { Account } from './account.service';
import { Keys } from './keys.service';

@Controller()
export class AccountController {
  constructor(
    private readonly account: Account,
    private readonly keys: Keys,
  ) {}

  @Route('me')
  me(@Checked() { caller }: Call<'me'>): Promise<Me> {
    return this.account.describe(caller);
  }

  @Route('updateMe')
  update(@Checked() { caller, body }: PersonalCall<'updateMe'>): Promise<User> {
    return this.account.update(caller, body);
  }

  @Route('setPassword')
  setPassword(@Checked() { caller, body }: PersonalCall<'setPassword'>): Promise<void> {
    return this.account.setPassword(caller, body);
  }

  @Route('createSignInLink')
  createSignInLink(@Checked() { caller }: PersonalCall<'createSignInLink'>): Promise<Link> {
    return this.account.createSignInLink(caller);
  }

  @Route('signOut')
  async signOut(@Checked() { caller, reply }: Call<'signOut'>): Promise<void> {
    await this.account.signOut(caller);
    if (caller.principal.kind === 'session') setCookie(reply, caller.origin, 'session', '', 0);
  }

  @Route('listKeys')
  listKeys(@Checked() { caller, query }: PersonalCall<'listKeys'>): Promise<Page<PersonalKey>> {
    return this.keys.list(caller, query);
  }

  @Route('createKey')
  createKey(@Checked() { caller, body }: PersonalCall<'createKey'>): Promise<ResponseOf<'createKey'>> {
    return this.keys.create(caller, body);
  }

  @Route('revokeKey')
  revokeKey(@Checked() { caller, params }: PersonalCall<'revokeKey'>): Promise<void> {
    return this.keys.revoke(caller, params.keyId);
  }
}
