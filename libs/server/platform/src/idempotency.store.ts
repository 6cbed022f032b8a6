import { createHmac } from 'node:crypto';
import type { Queries } from './database/database';
import { Problem } from './problem';
import { seal, unseal } from './sealing';

export interface IdempotencyKey {
  key: string;
  /** A hash of the request that came with the key. */
  fingerprint: string;
}

export function keyReused(): Problem {
  return new Problem('IDEMPOTENCY_KEY_REUSED', 'This Idempotency-Key was already used with a different request.');
}

/**
 * Runs `work` unless this credential has used the key before, in which case the first answer is given again. A twin
 * request waits on the key's row until the first commits; one that was refused rolls the row back and frees the key.
 *
 * A request may hold a password and an answer a new token, so both are stored under a key made from the caller's own
 * token, which the database does not have.
 */
export async function oncePerKey<Result>(
  tx: Queries,
  { credentialId, token }: { credentialId: string; token: string },
  request: IdempotencyKey,
  work: () => Promise<Result>,
): Promise<Result> {
  const derive = (purpose: string): Buffer => createHmac('sha256', token).update(purpose).digest();
  const [key, fingerprint] = [request.key, derive(`request ${request.fingerprint}`).toString('base64url')];
  const where = { credentialId_key: { credentialId, key } };
  const { count } = await tx.idempotencyKey.createMany({
    data: { credentialId, key, fingerprint },
    skipDuplicates: true,
  });
  if (count === 0) {
    const first = await tx.idempotencyKey.findUniqueOrThrow({ where });
    if (first.fingerprint !== fingerprint) throw keyReused();
    return JSON.parse(unseal(derive('answer'), key, first.response ?? '').toString()) as Result;
  }
  const result = await work();
  const response = seal(derive('answer'), key, JSON.stringify(result ?? null));
  await tx.idempotencyKey.update({ where, data: { response } });
  return result;
}
