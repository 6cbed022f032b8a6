import { Problem } from '@berthage/platform';
import { parse, serialize } from 'cookie';
import type { FastifyReply, FastifyRequest } from 'fastify';

type CookieName = 'session' | 'oidc';

/** Over HTTPS the prefix keeps a sibling domain from planting a cookie of this name. */
function fullName(name: CookieName, origin: string): string {
  return `${isSecure(origin) ? '__Host-' : ''}berthage_${name}`;
}

function isSecure(origin: string): boolean {
  return origin.startsWith('https:');
}

export function readCookie(request: FastifyRequest, origin: string, name: CookieName): string | undefined {
  const header = request.headers.cookie;
  return header === undefined ? undefined : parse(header)[fullName(name, origin)];
}

/**
 * Cookies are SameSite=Lax, since someone who follows a link from elsewhere, or comes back from a provider, has to
 * arrive signed in.
 */
export function setCookie(reply: FastifyReply, origin: string, name: CookieName, value: string, lifeMs: number): void {
  const options = { httpOnly: true, sameSite: 'lax', secure: isSecure(origin), path: '/' } as const;
  reply.header(
    'set-cookie',
    serialize(fullName(name, origin), value, { ...options, maxAge: Math.ceil(lifeMs / 1000) }),
  );
}

/**
 * Refuses a change that a page of another origin asks for. SameSite alone would let in a sibling domain, or another
 * port of this host. Browsers send one of the two headers with every such request, so a cookie needs one.
 */
export function refuseCrossSite({ method, headers }: FastifyRequest, origin: string, hasCookie: boolean): void {
  if (method === 'GET' || method === 'HEAD') return;
  const site = headers['sec-fetch-site'];
  if (site === 'same-origin' || headers.origin === origin) return;
  if (site === undefined && headers.origin === undefined && !hasCookie) return;
  throw new Problem('FORBIDDEN', `A browser can make this request only from ${origin}.`);
}
