import { formatDuration } from '@berthage/contracts';
import { Problem, type Queries, Statement } from '@berthage/platform';
import { hashToken } from '../tokens';

/** Tries are counted in a window of 15 minutes, which the first try after the last window opens. */
const COUNT_TRY = new Statement<{ key: string }, { tries: number; seconds: number }>(
  'count-try',
  `INSERT INTO throttles AS t (key, tries, ends_at) VALUES (@key, 1, now() + interval '15 min')
  ON CONFLICT (key) DO UPDATE SET
    tries = CASE WHEN t.ends_at > now() THEN t.tries + 1 ELSE 1 END,
    ends_at = CASE WHEN t.ends_at > now() THEN t.ends_at ELSE excluded.ends_at END
  RETURNING tries, ceil(extract(epoch FROM ends_at - now()))::int AS seconds`,
);

/** The key is a hash, since people sometimes type their password where the email goes. */
const keyOf = (parts: readonly string[]): string => hashToken(JSON.stringify(parts));

/** Throws past the limit. Call it before judging the try, so that tries made side by side cannot pass the limit. */
export async function countTry(db: Queries, parts: readonly string[], limit: number): Promise<void> {
  const { tries, seconds } = await COUNT_TRY.one(db, { key: keyOf(parts) });
  if (tries <= limit) return;
  const wait = formatDuration(Math.ceil(seconds / 60) * 60_000);
  throw new Problem('RATE_LIMITED', `Too many tries. Try again in ${wait}.`, { retryAfterSeconds: seconds });
}

export async function forgiveTries(db: Queries, parts: readonly string[]): Promise<void> {
  await db.throttle.deleteMany({ where: { key: keyOf(parts) } });
}

export async function forgiveOneTry(db: Queries, parts: readonly string[]): Promise<void> {
  await db.throttle.updateMany({ where: { key: keyOf(parts) }, data: { tries: { decrement: 1 } } });
}
