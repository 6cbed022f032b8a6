import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import type { Redis } from 'ioredis';
import { newId } from '../ids';
import { Log } from '../logging/log';
import { Settings } from '../settings';
import { connectRedis } from './redis';

/** `run`: it has ended. `queue`: an environment has runs to claim. `worker`: its directives have changed. */
export type Topic = `${'run' | 'queue' | 'worker'}:${string}`;

// A wake-up can be lost, so a waiter also looks again by itself.
const LOOK_AGAIN_MS = 3000;
const LOOK_AGAIN_WITHOUT_REDIS_MS = 250;

export interface Patience {
  timeoutMs: number;
  /** True once nobody is waiting for the answer. */
  abandoned: () => boolean;
}

/** Tells waiting requests, in this process and through Redis in the others, that something is worth another look. */
@Injectable()
export class Wakeups implements BeforeApplicationShutdown {
  private readonly listeners = new Map<string, Set<() => void>>();
  private readonly unpublished = new Set<Topic>();
  private readonly sender = newId('req');
  private readonly channel: string;
  private readonly redis?: { publisher: Redis; subscriber: Redis };
  private redisIsAway = false;
  private closing = false;

  constructor(settings: Settings, log: Log) {
    this.channel = `${settings.redisPrefix}:wakeups`;
    if (settings.redisUrl === undefined) return;

    const subscriber = connectRedis(settings.redisUrl, { autoResubscribe: false });
    this.redis = { subscriber, publisher: connectRedis(settings.redisUrl, { enableOfflineQueue: false }) };
    subscriber.on('message', (_channel: string, text: string) => {
      const [sender, ...topics] = text.split(' ');
      if (sender !== this.sender) for (const topic of topics) this.wakeHere(topic);
    });
    subscriber.on('ready', () => {
      subscriber.subscribe(this.channel).catch(() => undefined);
      if (this.redisIsAway) log.info('Redis is back');
      this.redisIsAway = false;
    });
    subscriber.on('close', () => {
      if (this.redisIsAway || this.closing) return;
      this.redisIsAway = true;
      log.warn('Redis cannot be reached; polling the database until it is back');
      this.wakeAllHere();
    });
  }

  wake(topic: Topic): void {
    this.wakeHere(topic);
    if (this.redis?.publisher.status !== 'ready') return;
    if (this.unpublished.size === 0) setImmediate(() => this.publish());
    this.unpublished.add(topic);
  }

  /** Calls `look` now and after each wake-up until it finds something. Undefined if patience runs out first. */
  async waitFor<Found>(
    topic: Topic,
    patience: Patience,
    look: () => Promise<Found | undefined>,
  ): Promise<Found | undefined> {
    const deadline = Date.now() + patience.timeoutMs;
    let wakes = 0;
    let resume = (): void => undefined;
    const listener = (): void => {
      wakes++;
      resume();
    };
    const listeners = this.listeners.get(topic) ?? new Set();
    this.listeners.set(topic, listeners.add(listener));
    const gaveUp = (): boolean => this.closing || Date.now() >= deadline || patience.abandoned();

    try {
      do {
        const wakesBefore = wakes;
        const found = await look();
        if (found !== undefined || gaveUp()) return found;
        if (wakes > wakesBefore) continue;
        const pauseMs = Math.min(deadline - Date.now(), this.redisIsAway ? LOOK_AGAIN_WITHOUT_REDIS_MS : LOOK_AGAIN_MS);
        let timer: NodeJS.Timeout | undefined;
        await new Promise<void>((resolve) => (timer = setTimeout((resume = resolve), pauseMs)));
        clearTimeout(timer);
      } while (!gaveUp());
      return undefined;
    } finally {
      listeners.delete(listener);
      if (listeners.size === 0) this.listeners.delete(topic);
    }
  }

  get isClosing(): boolean {
    return this.closing;
  }

  /** Ends every wait, now and from now on. Wake-ups still go out, for the requests that are finishing. */
  release(): void {
    this.closing = true;
    this.wakeAllHere();
  }

  beforeApplicationShutdown(): void {
    this.release();
    this.redis?.publisher.disconnect();
    this.redis?.subscriber.disconnect();
  }

  private wakeHere(topic: string): void {
    for (const listener of this.listeners.get(topic) ?? []) listener();
  }

  private wakeAllHere(): void {
    for (const topic of this.listeners.keys()) this.wakeHere(topic);
  }

  private publish(): void {
    this.redis?.publisher.publish(this.channel, [this.sender, ...this.unpublished].join(' ')).catch(() => undefined);
    this.unpublished.clear();
  }
}
