import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** Signs jobs' tokens as a CI service does, and hands them out at the address that GitHub gives a job. */
export class CiIssuer {
  jobClaims = { repository_id: '74', repository_owner_id: '65', ref: 'refs/heads/main', sub: 'repo:acme/agent' };

  static async start() {
    const issuer = new CiIssuer();
    issuer.keys = await generateKeyPair('RS256');
    issuer.server = createServer(async (request, response) => {
      response.setHeader('content-type', 'application/json').end(JSON.stringify(await issuer.answer(request)));
    });
    issuer.url = await listen(issuer.server);
    return issuer;
  }

  async answer({ url, headers }) {
    const { pathname, searchParams } = new URL(url, this.url);
    if (pathname === '/keys') return { keys: [{ ...(await exportJWK(this.keys.publicKey)), kid: 'one' }] };
    if (pathname !== '/job-token') return { issuer: this.url, jwks_uri: `${this.url}/keys` };
    return {
      value: headers.authorization === 'Bearer runner' && (await this.sign({ aud: searchParams.get('audience') })),
    };
  }

  get jobVariables() {
    return {
      ACTIONS_ID_TOKEN_REQUEST_URL: `${this.url}/job-token?api-version=2.0`,
      ACTIONS_ID_TOKEN_REQUEST_TOKEN: 'runner',
    };
  }

  sign(claims, key = this.keys.privateKey) {
    const now = Math.floor(Date.now() / 1000);
    return new SignJWT({ iss: this.url, iat: now, exp: now + 300, jti: randomUUID(), ...this.jobClaims, ...claims })
      .setProtectedHeader({ alg: 'RS256', kid: 'one' })
      .sign(key);
  }

  close() {
    this.server.close().closeAllConnections();
  }
}

/** A certified OpenID provider, at which whoever `subject` names is signed in and consents. */
export class OpenIdProvider {
  server = createServer();

  static async start() {
    const provider = new OpenIdProvider();
    provider.url = await listen(provider.server);
    return provider;
  }

  get settings() {
    return {
      BERTHAGE_OIDC_ISSUER: this.url,
      BERTHAGE_OIDC_CLIENT_ID: 'berthage',
      BERTHAGE_OIDC_CLIENT_SECRET: 'client secret',
    };
  }

  async register(redirectUri) {
    const { default: Provider } = await import('oidc-provider');
    const { privateKey } = await generateKeyPair('RS256', { extractable: true });
    const provider = new Provider(this.url, {
      clients: [{ client_id: 'berthage', client_secret: 'client secret', redirect_uris: [redirectUri] }],
      jwks: { keys: [await exportJWK(privateKey)] },
      cookies: { keys: ['test'] },
      features: { devInteractions: { enabled: false } },
      ttl: { AccessToken: 60, Grant: 60, IdToken: 60, Interaction: 60, Session: 60 },
      findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    });
    const serve = provider.callback();
    this.server.on('request', async (request, response) => {
      if (!request.url.startsWith('/interaction/')) return serve(request, response);
      if (this.subject === undefined)
        return provider.interactionFinished(request, response, { error: 'access_denied' });
      const grant = new provider.Grant({ accountId: this.subject, clientId: 'berthage' });
      grant.addOIDCScope('openid profile');
      const result = { login: { accountId: this.subject }, consent: { grantId: await grant.save() } };
      await provider.interactionFinished(request, response, result);
    });
  }

  /** Follows the provider's redirects as a browser would, and returns where it sends the browser back to. */
  async visit(url, subject) {
    this.subject = subject;
    const cookies = new Map();
    while (url.startsWith(`${this.url}/`)) {
      const cookie = [...cookies.values()].join('; ');
      const { headers } = await fetch(url, { redirect: 'manual', headers: { cookie } });
      for (const [pair] of headers.getSetCookie().map((line) => line.split(';'))) cookies.set(pair.split('=')[0], pair);
      url = new URL(headers.get('location'), url).href;
    }
    return url;
  }

  close() {
    this.server.close().closeAllConnections();
  }
}
