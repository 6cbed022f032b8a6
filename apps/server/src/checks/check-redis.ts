import { failed, ok, warning } from '@berthage/contracts';
import { connectRedis, REDIS_SILENCE_MS, type Settings } from '@berthage/platform';
import { fatal, type Finding } from './finding';

type Redis = ReturnType<typeof connectRedis>;

const LEAST_VERSION = 7;
/** As BullMQ's scripts do, it writes, and takes two keys. It leaves nothing behind. */
const PROBE = `redis.call('SET', KEYS[1], ''); return redis.call('DEL', KEYS[1], KEYS[2])`;
/** A cluster keeps keys together if they have the same text in braces. */
const HASH_TAG = /^[^{]*\{[^}]+\}/;

const FIX_OF_ERROR: [RegExp, string][] = [
  [/^(NOAUTH|WRONGPASS|ERR AUTH)/, 'Check the user and password in REDIS_URL, as in redis://:PASSWORD@HOST.'],
  [/^NOPERM|ACL/, 'Let the user run scripts, and use the keys and channels that begin with BERTHAGE_REDIS_PREFIX.'],
  [/DB index|SELECT is not allowed/, 'Correct or remove the number of the database at the end of REDIS_URL.'],
  [/^NOREPLICAS/, 'Bring its replicas back, or lower min-replicas-to-write.'],
  [/^OOM/, 'Raise its maxmemory.'],
  [/^MISCONF/, 'Make room on its disk, or switch its snapshots off. Berthage does not need them.'],
  [/altnames/, 'In REDIS_URL, use the name that its certificate gives.'],
  [/certificate/, "Set NODE_EXTRA_CA_CERTS to the file of its certificate's authority."],
];
const USUAL_FIX = 'Start Redis, and check the host and port in REDIS_URL, and whether it has to begin with rediss://.';

export async function checkRedis({ redisUrl, redisPrefix, isEmbedded }: Settings): Promise<Finding[]> {
  if (redisUrl === undefined)
    return isEmbedded
      ? []
      : [warning('redis', 'There is no Redis, so jobs wait for a poll of the database', 'Set REDIS_URL.')];
  try {
    return [await withRedis(redisUrl, (redis) => judge(redis, redisPrefix))];
  } catch (error) {
    const { message, code = '' } = error as NodeJS.ErrnoException;
    const fix = FIX_OF_ERROR.find(([pattern]) => pattern.test(message))?.[1] ?? USUAL_FIX;
    return [failed('redis', `Redis at REDIS_URL cannot be used: ${message || code}`, fix)];
  }
}

/** On a connection that is tried once. */
export async function withRedis<Result>(url: string, work: (redis: Redis) => Promise<Result>): Promise<Result> {
  const redis = connectRedis(url, {
    retryStrategy: () => null,
    reconnectOnError: null,
    enableReadyCheck: false,
    connectTimeout: REDIS_SILENCE_MS,
    commandTimeout: 2 * REDIS_SILENCE_MS,
  });
  // A command fails only with "Connection is closed", and the event has the reason.
  let cause: unknown;
  redis.once('error', (error) => (cause = error));
  try {
    return await work(redis);
  } catch (error) {
    throw isReply(error) ? error : (cause ?? error);
  } finally {
    redis.disconnect();
  }
}

const isReply = (error: unknown): error is Error => error instanceof Error && error.name === 'ReplyError';

async function judge(redis: Redis, prefix: string): Promise<Finding> {
  // Not CONFIG GET, which hosted services refuse. An ACL may refuse INFO too, and the probe then has to do.
  const info = await redis.info().catch((error: unknown) => {
    if (isReply(error) && error.message.startsWith('NOPERM')) return '';
    throw error;
  });
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
  const [version, valkeyVersion] = [field('redis_version'), field('valkey_version')];
  const what = valkeyVersion === undefined ? `Redis ${version ?? 'of an unknown version'}` : `Valkey ${valkeyVersion}`;
  const mode = field('redis_mode') ?? field('server_mode');
  if (mode === 'sentinel') return failed('redis', `${what} is a Sentinel`, 'Point REDIS_URL at the primary itself.');
  if (field('role') === 'slave') return failed('redis', `${what} is a replica`, 'Point REDIS_URL at the primary.');

  // Without a database of that number, the client would go on in database 0 and say nothing.
  if (redis.options.db) await redis.select(redis.options.db);
  try {
    await redis.eval(PROBE, 2, `${prefix}:jobs:probe`, `${prefix}:jobs:other-probe`);
  } catch (error) {
    const refusal = isReply(error) ? error.message : '';
    const isSpread = /^(CROSSSLOT|MOVED)/.test(refusal) || (mode === 'cluster' && !HASH_TAG.test(prefix));
    if (!isSpread) throw error;
    return fatal(
      'redis',
      `${what} at REDIS_URL is in cluster mode, and does not keep the job queue's keys together on this node`,
      `Use one without cluster mode. If the cluster has only one shard, set BERTHAGE_REDIS_PREFIX='{${prefix.replace(/[{}]/g, '')}}' instead.`,
    );
  }
  await redis.subscribe(`${prefix}:wakeups`);

  if (version !== undefined && parseInt(version) < LEAST_VERSION)
    return failed('redis', `${what} is too old`, `Upgrade to ${LEAST_VERSION} or later.`);
  if (Number(field('cluster_enabled')) === 1 && !(await hasOneShard(redis)))
    return warning('redis', `${what} is one shard of several, and the queue can move to another`, 'Use one shard.');
  const policy = field('maxmemory_policy') ?? 'noeviction';
  if (policy === 'noeviction') return ok('redis', what);
  return warning(
    'redis',
    `${what} evicts by ${policy}, so jobs can be dropped and wait for a sweep`,
    'Set maxmemory-policy to noeviction.',
  );
}

async function hasOneShard(redis: Redis): Promise<boolean> {
  await redis.unsubscribe();
  return /^cluster_size:1\s/m.test(await redis.cluster('INFO'));
}
