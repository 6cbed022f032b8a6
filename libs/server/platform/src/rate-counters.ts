import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import type { Redis } from 'ioredis';
import { connectRedis } from './jobs/redis';
import { Settings } from './settings';

const SHARE_EVERY_MS = 50;

interface Count {
  /** All that this process knows of, its own and the others'. */
  total: number;
  unshared: number;
}

/**
 * Counts requests in windows of one second. No request waits on Redis: each process counts by itself and shares its
 * counts in the background, so several together can overshoot a little, and without Redis each keeps its own limit.
 */
@Injectable()
export class RateCounters implements OnApplicationShutdown {
  private counts = new Map<string, Count>();
  private second = 0;
  private readonly redis: Redis | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly settings: Settings) {
    const { redisUrl, server } = settings;
    if (redisUrl !== undefined && server.role !== 'controller')
      this.redis = connectRedis(redisUrl, { enableOfflineQueue: false, commandTimeout: 1000 });
  }

  /** How many more requests the key may make in this second, after this one. Negative if this one is too many. */
  take(key: string, limit: number, { isShared = true } = {}): number {
    const second = Math.floor(Date.now() / 1000);
    if (second !== this.second) [this.second, this.counts] = [second, new Map<string, Count>()];
    const count = this.counts.get(key) ?? { total: 0, unshared: 0 };
    if (count.total >= limit) return -1;
    this.counts.set(key, count);
    if (isShared) count.unshared++;
    if (isShared && this.redis?.status === 'ready') this.timer ??= setTimeout(() => this.share(), SHARE_EVERY_MS);
    return limit - ++count.total;
  }

  onApplicationShutdown(): void {
    clearTimeout(this.timer);
    this.redis?.disconnect();
  }

  private share(): void {
    this.timer = undefined;
    for (const [key, count] of this.counts) {
      if (count.unshared === 0) continue;
      const name = `${this.settings.redisPrefix}:rate:${this.second}:${key}`;
      const added = this.redis?.multi().incrby(name, count.unshared).expire(name, 5).exec();
      count.unshared = 0;
      added
        ?.then((results) => (count.total = Math.max(count.total, Number(results?.[0]?.[1] ?? 0) + count.unshared)))
        .catch(() => undefined);
    }
  }
}
