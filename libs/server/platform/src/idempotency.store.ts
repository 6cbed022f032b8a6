import { createHmac } from 'node:crypto';
import type { Queries } from './database/database';
import { Problem } from './problem';
import { seal, unseal } from './sealing';

export interface IdempotencyKey {
  key: string;
  /** A hash of the request that came with the key. */
  fingerprint: string;
  /** The key stands only for this very request, and may be used again for another. */
  isPerRequest?: true;
}

interface KeyHolder {
  credentialId: string;
  token: string;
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
  holder: KeyHolder,
  request: IdempotencyKey,
  work: () => Promise<Result>,
): Promise<Result> {
  const { row, where, answerKey } = storedFormOf(holder, request);
  const { count } = await tx.idempotencyKey.createMany({ data: row, skipDuplicates: true });
  const first = count === 0 ? await findFirstAnswer(tx, holder, request) : undefined;
  if (first) return first.result as Result;
  const result = await work();
  const response = seal(answerKey, row.key, JSON.stringify(result ?? null));
  await tx.idempotencyKey.update({ where, data: { response } });
  return result;
}

/** Undefined unless a request with this key has been committed. */
export async function findFirstAnswer(
  db: Queries,
  holder: KeyHolder,
  request: IdempotencyKey,
): Promise<{ result: unknown } | undefined> {
  const { row, where, answerKey } = storedFormOf(holder, request);
  const first = await db.idempotencyKey.findUnique({ where });
  if (first === null) return undefined;
  if (first.fingerprint !== row.fingerprint) throw keyReused();
  return { result: JSON.parse(unseal(answerKey, row.key, first.response ?? '').toString()) };
}

/**
 * A request may hold a password and an answer a new token, so both are stored under a key made from the caller's own
 * token, which the database does not have.
 */
function storedFormOf({ credentialId, token }: KeyHolder, request: IdempotencyKey): StoredForm {
  const derive = (purpose: string): Buffer => createHmac('sha256', token).update(purpose).digest();
  const fingerprint = derive(`request ${request.fingerprint}`).toString('base64url');
  const key = request.isPerRequest ? `${request.key}\n${fingerprint}` : request.key;
  return {
    row: { credentialId, key, fingerprint },
    where: { credentialId_key: { credentialId, key } },
    answerKey: derive('answer'),
  };
}

interface StoredForm {
  row: Record<'credentialId' | 'key' | 'fingerprint', string>;
  where: { credentialId_key: Record<'credentialId' | 'key', string> };
  answerKey: Buffer;
}
