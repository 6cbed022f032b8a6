import type { Redis } from 'ioredis';
import { newId } from '../ids';
import type { Log } from '../logging/log';
import { connectRedis, REDIS_SILENCE_MS } from './redis';

// A process that connects says HELLO, and those that hear it answer HERE. Before either, wake-ups may have gone unsent.
const HELLO = '?';
const HERE = '!';

interface Receiver {
  onTopic: (topic: string) => void;
  /** Some wake-ups may have been missed. */
  onGap: () => void;
}

/** Carries wake-ups between processes. One that has heard from no other sends none, which spares each run two trips. */
export class WakeupRelay {
  isAway = false;
  private readonly publisher: Redis;
  private readonly subscriber: Redis;
  private readonly sender = newId('req');
  private readonly unsent = new Set<string>();
  /** A subscriber sends nothing by itself, and so would never learn that its connection has gone silent. */
  private readonly pinging = setInterval(() => this.ping(), REDIS_SILENCE_MS).unref();
  private hasHeardOthers = false;
  private closing = false;

  constructor(
    url: string,
    private readonly channel: string,
    log: Log,
    private readonly receiver: Receiver,
  ) {
    this.publisher = connectRedis(url, { enableOfflineQueue: false });
    this.subscriber = connectRedis(url, { autoResubscribe: false });
    this.subscriber.on('message', (_channel: string, text: string) => this.receive(text));
    this.publisher.on('ready', () => this.publishSoon(HELLO));
    this.subscriber.on('ready', () => {
      this.subscriber.subscribe(channel).then(
        () => this.publishSoon(HELLO),
        () => undefined,
      );
      if (this.isAway) log.info('Redis is back');
      this.isAway = false;
    });
    let cause: string | undefined;
    this.subscriber.on('error', ({ message, code }: NodeJS.ErrnoException) => (cause = message || code));
    this.subscriber.on('close', () => {
      if (this.isAway || this.closing) return;
      this.isAway = true;
      log.warn('Redis cannot be reached; polling the database until it is back', { cause });
      cause = undefined;
      receiver.onGap();
    });
  }

  send(topic: string): void {
    if (this.hasHeardOthers) this.publishSoon(topic);
  }

  close(): void {
    this.closing = true;
    clearInterval(this.pinging);
    this.publisher.disconnect();
    this.subscriber.disconnect();
  }

  private ping(): void {
    if (this.subscriber.status === 'ready') this.subscriber.ping().catch(() => undefined);
  }

  private receive(text: string): void {
    const [sender, ...words] = text.split(' ');
    if (sender === this.sender) return;
    if (!this.hasHeardOthers || words.includes(HELLO)) this.publishSoon(HERE);
    this.hasHeardOthers = true;
    for (const word of words) {
      if (word === HELLO || word === HERE) this.receiver.onGap();
      else this.receiver.onTopic(word);
    }
  }

  private publishSoon(word: string): void {
    if (this.publisher.status !== 'ready') return;
    if (this.unsent.size === 0) setImmediate(() => this.publish());
    this.unsent.add(word);
  }

  private publish(): void {
    this.publisher.publish(this.channel, [this.sender, ...this.unsent].join(' ')).catch(() => undefined);
    this.unsent.clear();
  }
}
