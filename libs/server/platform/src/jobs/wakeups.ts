import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Log } from '../logging/log';
import { Settings } from '../settings';
import { type Subscriber, Subscriptions } from './subscriptions';
import { WakeupRelay } from './wakeup-relay';

/**
 * `run`: it has ended. `queue`: an environment has runs to claim. `worker`: its directives have changed. `outcomes`: a wait
 * of a run on a worker has ended. `progress`: a run or one of its steps has changed. `output`: a run has new live output.
 * `rights`: a user, or someone in an organization, may have lost rights.
 */
export type Topic = `${'run' | 'queue' | 'worker' | 'outcomes' | 'progress' | 'output' | 'rights'}:${string}`;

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
  private readonly subscriptions = new Subscriptions((word) => this.relay?.send(word));
  private readonly gapListeners: (() => void)[] = [];
  private readonly relay: WakeupRelay | undefined;
  private closing = false;

  constructor({ redisUrl, redisPrefix }: Settings, log: Log) {
    if (redisUrl === undefined) return;
    this.relay = new WakeupRelay(redisUrl, `${redisPrefix}:wakeups`, log, {
      onTopic: (word) => this.subscriptions.hear(word) || this.wakeHere(word),
      onGap: () => this.wakeAllHere(),
    });
  }

  wake(topic: Topic): void {
    this.wakeHere(topic);
    if (this.subscriptions.mustRelay(topic)) this.relay?.send(topic);
  }

  /** Calls `subscriber` at each wake-up of the topics, until the function that this gives is called. Use `onGap` with it. */
  subscribe(topics: readonly Topic[], subscriber: Subscriber): () => void {
    for (const topic of topics) this.subscriptions.add(topic, subscriber);
    return () => topics.forEach((topic) => this.subscriptions.remove(topic, subscriber));
  }

  /** Calls `listener` whenever subscribers may have missed wake-ups, and when the server begins to close. */
  onGap(listener: () => void): void {
    this.gapListeners.push(listener);
  }

  get isRedisAway(): boolean {
    return this.relay?.isAway ?? false;
  }

  watch(topic: Topic): Watch {
    if (this.relay?.isAway) return { wasWoken: true };
    const watch = this.watches.get(topic) ?? { wasWoken: false };
    this.watches.set(topic, watch);
    return watch;
  }

  /**
   * Calls `look` now and after each wake-up until it finds something. Undefined if the wait reaches its limit first. `look` is
   * given a function that wakes this wait alone.
   */
  async waitFor<Found>(
    topic: Topic,
    waitLimit: WaitLimit,
    look: (wake: () => void) => Promise<Found | undefined>,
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
        const found = await look(listener);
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
    this.wakeWaiters(topic);
    this.subscriptions.notify(topic);
  }

  private wakeWaiters(topic: string): void {
    this.watches.delete(topic);
    for (const listener of this.listeners.get(topic) ?? []) listener();
  }

  private wakeAllHere(): void {
    this.watches.clear();
    for (const topic of this.listeners.keys()) this.wakeWaiters(topic);
    // A gap is also what a process that has just started looks like, and that one has to learn what is wanted here.
    this.subscriptions.renew();
    for (const listener of this.gapListeners) listener();
  }
}
