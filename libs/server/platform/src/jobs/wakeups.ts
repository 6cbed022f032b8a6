import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Log } from '../logging/log';
import { Settings } from '../settings';
import { WakeupRelay } from './wakeup-relay';

/**
 * `run`: it has ended. `queue`: an environment has runs to claim. `worker`: its directives have changed. `outcomes`: a wait
 * of a run on a worker has ended.
 */
export type Topic = `${'run' | 'queue' | 'worker' | 'outcomes'}:${string}`;

// A wake-up can be lost, so a waiter also looks again by itself.
const LOOK_AGAIN_MS = 3000;
const LOOK_AGAIN_WITHOUT_REDIS_MS = 250;

export interface WaitLimit {
  timeoutMs: number;
  /** True once nobody is waiting for the answer. */
  abandoned: () => boolean;
}

/** Lets what a look found be trusted between requests, until the topic's next wake-up. */
export interface Watch {
  wasWoken: boolean;
}

/** Tells waiting requests, in this process and through Redis in the others, that something is worth another look. */
@Injectable()
export class Wakeups implements BeforeApplicationShutdown {
  private readonly listeners = new Map<string, Set<() => void>>();
  private readonly watches = new LRUCache<string, Watch>({ max: 20_000, dispose: (watch) => (watch.wasWoken = true) });
  private readonly relay: WakeupRelay | undefined;
  private closing = false;

  constructor({ redisUrl, redisPrefix }: Settings, log: Log) {
    if (redisUrl === undefined) return;
    this.relay = new WakeupRelay(redisUrl, `${redisPrefix}:wakeups`, log, {
      onTopic: (topic) => this.wakeHere(topic),
      onGap: () => this.wakeAllHere(),
    });
  }

  wake(topic: Topic): void {
    this.wakeHere(topic);
    this.relay?.send(topic);
  }

  watch(topic: Topic): Watch {
    if (this.relay?.isAway) return { wasWoken: true };
    const watch = this.watches.get(topic) ?? { wasWoken: false };
    this.watches.set(topic, watch);
    return watch;
  }

  /** Calls `look` now and after each wake-up until it finds something. Undefined if the wait reaches its limit first. */
  async waitFor<Found>(
    topic: Topic,
    waitLimit: WaitLimit,
    look: () => Promise<Found | undefined>,
  ): Promise<Found | undefined> {
    const deadline = Date.now() + waitLimit.timeoutMs;
    let wakes = 0;
    let resume = (): void => undefined;
    const listener = (): void => {
      wakes++;
      resume();
    };
    const listeners = this.listeners.get(topic) ?? new Set();
    this.listeners.set(topic, listeners.add(listener));
    const gaveUp = (): boolean => this.closing || Date.now() >= deadline || waitLimit.abandoned();

    try {
      do {
        const wakesBefore = wakes;
        const found = await look();
        if (found !== undefined || gaveUp()) return found;
        if (wakes > wakesBefore) continue;
        const pauseMs = Math.min(
          deadline - Date.now(),
          this.relay?.isAway ? LOOK_AGAIN_WITHOUT_REDIS_MS : LOOK_AGAIN_MS,
        );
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
    this.relay?.close();
  }

  private wakeHere(topic: string): void {
    this.watches.delete(topic);
    for (const listener of this.listeners.get(topic) ?? []) listener();
  }

  private wakeAllHere(): void {
    this.watches.clear();
    for (const topic of this.listeners.keys()) this.wakeHere(topic);
  }
}
