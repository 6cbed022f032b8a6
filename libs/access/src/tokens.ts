import { createHash, randomBytes } from 'node:crypto';

/** `pk` is a personal key, `wk` a managed worker's token. */
export function newToken(kind: 'pk' | 'wk'): string {
  return `bth_${kind}_${randomBytes(24).toString('hex')}`;
}

/** Tokens are random and long, so a fast hash is enough, and it lets one be looked up. */
export function hashToken(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}
