import { Redis, type RedisOptions } from 'ioredis';

/** A client that reconnects for ever. Its errors are dropped: `Wakeups` logs once when Redis goes and once when it is back. */
export function connectRedis(url: string, options: RedisOptions = {}): Redis {
  const client = new Redis(url, { retryStrategy: () => 500, maxRetriesPerRequest: null, ...options });
  return client.on('error', () => undefined);
}
