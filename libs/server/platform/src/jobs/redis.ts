import { isIP } from 'node:net';
import { Redis, type RedisOptions } from 'ioredis';

/** No command of ours takes Redis long, so a connection that leaves one unanswered for this long is dead. */
export const REDIS_SILENCE_MS = 3000;

/**
 * A client that reconnects for ever, also when its connection goes silent or its server has become a replica. Its errors
 * are dropped: `Wakeups` logs once when Redis goes and once when it is back.
 */
export function connectRedis(url: string, options: RedisOptions = {}): Redis {
  const { protocol, hostname } = new URL(url);
  const hasName = isIP(hostname.replace(/^\[|\]$/g, '')) === 0;
  const client = new Redis(url, {
    // Node sends a server name (SNI) only when told to, and hosted services choose the certificate and the database by it.
    ...(protocol === 'rediss:' && hasName && { tls: { servername: hostname } }),
    retryStrategy: () => 500,
    maxRetriesPerRequest: null,
    socketTimeout: REDIS_SILENCE_MS,
    reconnectOnError: ({ message }) => message.includes('READONLY'),
    ...options,
  });
  return client.on('error', () => undefined);
}
