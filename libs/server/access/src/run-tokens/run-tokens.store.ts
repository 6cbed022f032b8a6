import type { IssuedRunToken, RunTokenScope } from '@berthage/contracts';
import { newId, Problem, type Queries, Statement } from '@berthage/platform';
import { hashToken, newToken } from '../tokens';

const MAX_PER_RUN = 1000;

/** A run token has no rights of its own. It lends a part of those of the credential that made it, and ends with that. */
export interface RunToken {
  id: string;
  runId: string;
  scopes: RunTokenScope[];
  expiresAt: Date;
  makerTokenHash: string;
}

const FIND_RUN_TOKEN = new Statement<{ tokenHash: string }, RunToken>(
  'find-run-token',
  `SELECT t.id, t.run_id AS "runId", coalesce(t.scopes, '{}') AS scopes, t.expires_at AS "expiresAt", c.token_hash AS "makerTokenHash"
  FROM run_tokens t JOIN credentials c ON c.id = t.credential_id
  WHERE t.token_hash = @tokenHash AND t.expires_at > now()`,
);

export function findRunToken(db: Queries, tokenHash: string): Promise<RunToken | undefined> {
  return FIND_RUN_TOKEN.first(db, { tokenHash });
}

export async function filterRunTokens(db: Queries, tokenHashes: string[]): Promise<string[]> {
  const where = { tokenHash: { in: tokenHashes }, expiresAt: { gt: new Date() } };
  return (await db.runToken.findMany({ where, select: { tokenHash: true } })).map(({ tokenHash }) => tokenHash);
}

export async function issueRunToken(
  tx: Queries,
  credentialId: string,
  { runId, scopes, expiresAt }: Pick<RunToken, 'runId' | 'scopes' | 'expiresAt'>,
): Promise<IssuedRunToken> {
  if ((await tx.runToken.count({ where: { runId, expiresAt: { gt: new Date() } } })) >= MAX_PER_RUN)
    throw new Problem(
      'LIMIT_REACHED',
      `${runId} is at the limit of ${MAX_PER_RUN} tokens. Use one of those again, or wait until one has expired.`,
    );
  const [id, token] = [newId('rtk'), newToken('rt')];
  await tx.runToken.createMany({ data: { id, tokenHash: hashToken(token), runId, credentialId, scopes, expiresAt } });
  return { id, runId, scopes, expiresAt: expiresAt.toISOString(), token };
}
