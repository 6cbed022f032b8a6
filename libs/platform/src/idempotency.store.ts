import type { Queries } from './database/database';
import { Problem } from './problem';

const KEEP_MS = 86_400_000;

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
 */
export async function oncePerKey<Result>(
  tx: Queries,
  credentialId: string,
  { key, fingerprint }: IdempotencyKey,
  work: () => Promise<Result>,
): Promise<Result> {
  const where = { credentialId_key: { credentialId, key } };
  const { count } = await tx.idempotencyKey.createMany({
    data: { credentialId, key, fingerprint },
    skipDuplicates: true,
  });
  if (count === 0) {
    const first = await tx.idempotencyKey.findUniqueOrThrow({ where });
    if (first.fingerprint !== fingerprint) throw keyReused();
    return JSON.parse(first.response ?? 'null') as Result;
  }
  const result = await work();
  await tx.idempotencyKey.update({ where, data: { response: JSON.stringify(result ?? null) } });
  return result;
}

export async function forgetOldKeys(db: Queries): Promise<void> {
  await db.idempotencyKey.deleteMany({ where: { createdAt: { lt: new Date(Date.now() - KEEP_MS) } }, limit: 10_000 });
}
