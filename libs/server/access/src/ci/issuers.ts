import { Log, Problem, Settings } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { createRemoteJWKSet, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from 'jose';
import { z } from 'zod';

const TIMEOUT_MS = 5000;
const Discovery = z.object({ issuer: z.string(), jwks_uri: z.url() });
const ALGORITHMS = ['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512', 'ES256', 'ES384', 'ES512', 'EdDSA'];

/** The issuers of CI jobs' tokens. Only the operator names them, so no tenant can make the server fetch an address. */
@Injectable()
export class Issuers {
  private readonly keySets = new Map<string, JWTVerifyGetKey>();

  constructor(
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  requireAllowed(issuer: string): void {
    const { ciIssuers } = this.settings;
    if (ciIssuers.includes(issuer)) return;
    const message = `is not one of ${ciIssuers.join(', ')}. An operator can add it to BERTHAGE_CI_ISSUERS`;
    throw Problem.invalid({ field: 'issuer', message });
  }

  async verify(idToken: string, { issuer, audience }: { issuer: string; audience: string }): Promise<JWTPayload> {
    this.requireAllowed(issuer);
    const keyFor: JWTVerifyGetKey = async (header, token) => (await this.keySetOf(issuer))(header, token);
    try {
      const { payload } = await jwtVerify(idToken, keyFor, {
        issuer,
        audience,
        algorithms: ALGORITHMS,
        requiredClaims: ['exp', 'sub'],
        maxTokenAge: '24h',
        clockTolerance: '30s',
      });
      return payload;
    } catch (error) {
      const { message } = error as Error;
      // The library's plain error, which has no code of its own, is a key set that could not be fetched.
      if (error instanceof errors.JOSEError && !/GENERIC|JWKS_(TIMEOUT|INVALID)/.test(error.code))
        throw new Problem('UNAUTHENTICATED', `The OIDC token was refused: ${message}.`);
      this.log.warn('The keys of a CI issuer cannot be fetched', { issuer, cause: message });
      throw new Problem('UNAVAILABLE', `The signing keys of ${issuer} cannot be fetched. Try again.`);
    }
  }

  private async keySetOf(issuer: string): Promise<JWTVerifyGetKey> {
    const known = this.keySets.get(issuer);
    if (known) return known;
    const response = await fetch(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`, {
      signal: AbortSignal.timeout(TIMEOUT_MS),
      redirect: 'error',
    });
    const discovery = Discovery.parse(await response.json());
    if (discovery.issuer !== issuer) throw new Error(`It calls itself ${discovery.issuer}`);
    const keySet = createRemoteJWKSet(new URL(discovery.jwks_uri), { timeoutDuration: TIMEOUT_MS });
    this.keySets.set(issuer, keySet);
    return keySet;
  }
}
