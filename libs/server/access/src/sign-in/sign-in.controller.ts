import type { ResponseOf, SignedIn } from '@berthage/contracts';
import { Checked, Route, Settings } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { setCookie } from '../browser';
import type { PublicCall } from '../caller';
import { type NewSignIn, SignIns } from './sign-ins.service';

@Controller()
export class SignInController {
  constructor(
    private readonly signIns: SignIns,
    private readonly settings: Settings,
  ) {}

  @Route('getSignInMethods')
  methods(): ResponseOf<'getSignInMethods'> {
    const { oidc } = this.settings;
    return { oidc: oidc ? { label: oidc.label } : null };
  }

  @Route('signIn')
  async withPassword(@Checked() call: PublicCall<'signIn'>): Promise<SignedIn> {
    return this.handOver(call, await this.signIns.withPassword(call.visitor, call.body));
  }

  @Route('signInByLink')
  async byLink(@Checked() call: PublicCall<'signInByLink'>): Promise<SignedIn> {
    return this.handOver(call, await this.signIns.byLink(call.visitor, call.body));
  }

  @Route('resetPassword')
  async resetPassword(@Checked() call: PublicCall<'resetPassword'>): Promise<SignedIn> {
    return this.handOver(call, await this.signIns.resetPassword(call.visitor, call.body));
  }

  @Route('signUp')
  async signUp(@Checked() call: PublicCall<'signUp'>): Promise<SignedIn> {
    return this.handOver(call, await this.signIns.signUp(call.visitor, call.body));
  }

  private handOver(
    { body, reply, visitor }: Pick<PublicCall<'signIn'>, 'reply' | 'visitor'> & { body: { keyName?: string } },
    { user, token }: NewSignIn,
  ): SignedIn {
    if (body.keyName !== undefined) return { user, token };
    setCookie(reply, visitor.origin, 'session', token, this.settings.sessionMs);
    return { user, token: null };
  }
}
