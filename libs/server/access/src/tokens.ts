import { hash, randomBytes } from 'node:crypto';

/** A personal key, a service token, a managed worker's token, a browser's session, a link, a device's code, a run token. */
type TokenKind = 'pk' | 'st' | 'wk' | 'ses' | 'lnk' | 'dev' | 'rt';

const CHECKSUM_LENGTH = 8;

export function newToken(kind: TokenKind): string {
  const body = `bth_${kind}_${randomBytes(24).toString('hex')}`;
  return body + checksumOf(body);
}

/** Tokens are random and long, so a fast hash is enough, and it lets one be looked up. */
export function hashToken(token: string): string {
  return hash('sha256', token);
}

/** The checksum tells a token that was copied badly from one that is unknown, and lets a scanner be sure of a find. */
export function isMiscopied(token: string): boolean {
  return token.startsWith('bth_') && !token.endsWith(checksumOf(token.slice(0, -CHECKSUM_LENGTH)));
}

/**
 * The start of a token, which is enough to tell one's keys apart. The first operator's key may be of their own
 * choosing, and then nothing of it is shown.
 */
export function hintOf(token: string): string {
  return `${/^bth_[a-z]+_[0-9a-f]{4}(?=[0-9a-f]{52}$)/.exec(token)?.[0] ?? ''}…`;
}

function checksumOf(body: string): string {
  return hashToken(body).slice(0, CHECKSUM_LENGTH);
}
