// A process says ANNOUNCE before a topic when it gains its first subscriber to it, and RENEW for as long as it has one.
const ANNOUNCE = '+';
const RENEW = '=';
const RENEW_EVERY_MS = 30_000;

export type Subscriber = (topic: string) => void;

/** Every step of every run would be a message of these kinds, so they are sent only when another process has asked. */
function isOnDemand(topic: string): boolean {
  return topic.startsWith('progress:') || topic.startsWith('rights:');
}

/** This process's lasting subscribers, and the topics that those of the other processes have asked for. */
export class Subscriptions {
  private readonly subscribers = new Map<string, Set<Subscriber>>();
  /** By period of renewal, newest first. A topic that nobody renews drops off the end, so a dead process leaves nothing. */
  private wantedElsewhere = [new Set<string>(), new Set<string>(), new Set<string>()] as const;

  constructor(private readonly send: (word: string) => void) {
    setInterval(() => {
      this.wantedElsewhere = [new Set(), this.wantedElsewhere[0], this.wantedElsewhere[1]];
      this.renew();
    }, RENEW_EVERY_MS).unref();
  }

  add(topic: string, subscriber: Subscriber): void {
    const subscribers = this.subscribers.get(topic) ?? new Set();
    if (subscribers.size === 0 && isOnDemand(topic)) this.send(ANNOUNCE + topic);
    this.subscribers.set(topic, subscribers.add(subscriber));
  }

  remove(topic: string, subscriber: Subscriber): void {
    const subscribers = this.subscribers.get(topic);
    if (subscribers?.delete(subscriber) && subscribers.size === 0) this.subscribers.delete(topic);
  }

  notify(topic: string): void {
    for (const subscriber of this.subscribers.get(topic) ?? []) subscriber(topic);
  }

  mustRelay(topic: string): boolean {
    return !isOnDemand(topic) || this.wantedElsewhere.some((topics) => topics.has(topic));
  }

  /** Takes note of a word from another process, and says whether it asked for a topic. Any other word is a wake-up. */
  hear(word: string): boolean {
    if (!word.startsWith(ANNOUNCE) && !word.startsWith(RENEW)) return false;
    const topic = word.slice(1);
    // This process may have held back a wake-up between the subscriber's first look and now.
    if (word.startsWith(ANNOUNCE) && !this.mustRelay(topic)) this.send(topic);
    this.wantedElsewhere[0].add(topic);
    return true;
  }

  renew(): void {
    for (const topic of this.subscribers.keys()) if (isOnDemand(topic)) this.send(RENEW + topic);
  }
}
