import { Log, Problem, Settings } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import * as openid from 'openid-client';

const TIMEOUT_SECONDS = 10;

/** What ties the provider's answer to the browser that asked. */
export interface Challenge {
  state: string;
  nonce: string;
  verifier: string;
}

export interface OidcIdentity {
  issuer: string;
  subject: string;
  name: string | undefined;
}

/** The operator's OpenID provider: the authorization code flow, with PKCE. */
@Injectable()
export class OidcProvider {
  private configuration: openid.Configuration | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  async begin(redirectUri: string): Promise<{ url: string; challenge: Challenge }> {
    const challenge = {
      state: openid.randomState(),
      nonce: openid.randomNonce(),
      verifier: openid.randomPKCECodeVerifier(),
    };
    const url = openid.buildAuthorizationUrl(await this.discovered(), {
      redirect_uri: redirectUri,
      scope: 'openid profile',
      state: challenge.state,
      nonce: challenge.nonce,
      code_challenge: await openid.calculatePKCECodeChallenge(challenge.verifier),
      code_challenge_method: 'S256',
    });
    return { url: url.href, challenge };
  }

  async finish(callbackUrl: URL, { state, nonce, verifier }: Challenge): Promise<OidcIdentity> {
    const checks = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier };
    const tokens = await openid
      .authorizationCodeGrant(await this.discovered(), callbackUrl, checks)
      .catch((error: unknown) => {
        const { message, error: code } = error as Error & { error?: string };
        this.log.warn('A sign-in at the OpenID provider failed', { cause: message, code });
        throw new Problem('UNAUTHENTICATED', 'The provider did not confirm who you are.');
      });
    // Expecting a nonce makes the library demand an ID token.
    const { iss, sub, name } = tokens.claims() as openid.IDToken;
    return { issuer: iss, subject: sub, name: typeof name === 'string' ? name : undefined };
  }

  /**
   * Fetches the provider's configuration on first use, so that a provider that is down does not keep the server from
   * starting.
   */
  private async discovered(): Promise<openid.Configuration> {
    const { oidc } = this.settings;
    if (oidc === undefined) throw new Problem('INVALID_STATE', 'This server has no OpenID provider.');
    const { issuer, clientId, clientSecret } = oidc;
    try {
      return (this.configuration ??= await openid.discovery(new URL(issuer), clientId, clientSecret, undefined, {
        timeout: TIMEOUT_SECONDS,
        // oxlint-disable-next-line typescript/no-deprecated -- marked so only to stand out; Settings allows http on loopback alone
        execute: issuer.startsWith('http:') ? [openid.allowInsecureRequests] : [],
      }));
    } catch (error) {
      this.log.warn('The OpenID provider cannot be used', { issuer, cause: (error as Error).message });
      throw new Problem('UNAVAILABLE', 'The OpenID provider cannot be reached. The server’s log has the cause.');
    }
  }
}
