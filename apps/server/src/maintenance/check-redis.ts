import { type Check, failed, ok, warning } from '@berthage/contracts';
import { connectRedis, type Settings } from '@berthage/platform';

const LEAST_VERSION = 7;
const TIMEOUT_MS = 5000;

export async function checkRedis({ redisUrl, isEmbedded }: Settings): Promise<Check[]> {
  if (redisUrl === undefined)
    return isEmbedded
      ? []
      : [warning('redis', 'There is none, so jobs wait for a poll of the database', 'Set REDIS_URL.')];

  const redis = connectRedis(redisUrl, {
    retryStrategy: () => null,
    connectTimeout: TIMEOUT_MS,
    commandTimeout: TIMEOUT_MS,
  });
  // A command fails only with "Connection is closed", and the event has the reason.
  let cause: NodeJS.ErrnoException | undefined;
  redis.once('error', (error) => (cause = error));
  try {
    // Not CONFIG GET, which hosted services refuse.
    return [judge(await redis.info())];
  } catch (error) {
    const { message, code } = cause ?? (error as NodeJS.ErrnoException);
    const detail = `Redis at REDIS_URL cannot be used: ${message || (code ?? '')}`;
    return [failed('redis', detail, 'Start Redis, and check the host and password in REDIS_URL.')];
  } finally {
    redis.disconnect();
  }
}

function judge(info: string): Check {
  const field = (name: string): string => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1] ?? '';
  const [what, policy] = [`Redis ${field('redis_version')}`, field('maxmemory_policy')];
  if (parseInt(field('redis_version')) < LEAST_VERSION)
    return failed('redis', what, `Upgrade to ${LEAST_VERSION} or later.`);
  if (field('role') === 'slave') return failed('redis', `${what}, a replica`, 'Point REDIS_URL at the primary.');
  if (policy === 'noeviction' || policy === '') return ok('redis', what);
  return warning(
    'redis',
    `${what} evicts by ${policy}, so jobs can be dropped and wait for a sweep`,
    'Set maxmemory-policy to noeviction.',
  );
}
