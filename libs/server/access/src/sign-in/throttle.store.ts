import { formatDuration } from '@berthage/contracts';
import { Problem, type Queries } from '@berthage/platform';
import { hashToken } from '../tokens';

/** Hashed, since people type their password where the email goes. */
const keyOf = (parts: readonly string[]): string => hashToken(JSON.stringify(parts));

/** Counts before the try is judged, so that tries made side by side cannot pass the limit. It lasts 15 minutes. */
export async function countTry(db: Queries, parts: readonly string[], limit: number): Promise<void> {
  const [{ tries, seconds }] = await db.$queryRaw<[{ tries: number; seconds: number }]>`
    INSERT INTO throttles AS t (key, tries, ends_at) VALUES (${keyOf(parts)}, 1, now() + interval '15 min')
    ON CONFLICT (key) DO UPDATE SET tries = CASE WHEN t.ends_at > now() THEN t.tries + 1 ELSE 1 END,
      ends_at = CASE WHEN t.ends_at > now() THEN t.ends_at ELSE excluded.ends_at END
    RETURNING tries, ceil(extract(epoch FROM ends_at - now()))::int AS seconds`;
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
