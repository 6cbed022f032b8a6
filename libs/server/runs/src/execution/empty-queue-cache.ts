import type { Wakeups, Watch } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { LRUCache } from 'lru-cache';
import type { ClaimOutcome } from '../lifecycle/claim.store';

/** Shorter than the pause after which a waiting claim looks again unwoken, so that such a look is always made. */
const TRUST_FOR_MS = 2000;

interface Queue {
  /** Set while the last look left the queue empty. */
  emptied: Watch | undefined;
  probe: Promise<unknown> | undefined;
}

/**
 * Spares the database the claims that would find nothing. Once a queue has run empty, its workers look one at a time,
 * and only after a wake-up. While it has a backlog they all look at once.
 */
export class EmptyQueueCache {
  private readonly queues = new LRUCache<string, Queue>({ max: 10_000 });
  private readonly workers = new LRUCache<string, { given: number; watch: Watch }>({ max: 10_000, ttl: TRUST_FOR_MS });

  constructor(private readonly wakeups: Wakeups) {}

  /** `queueKey` is the same for workers that take the same runs. Undefined if the claim would have found nothing. */
  async claimUnlessEmpty(
    worker: Pick<WorkerRecord, 'id' | 'environmentId'>,
    queueKey: string,
    received: number,
    claim: () => Promise<ClaimOutcome | undefined>,
  ): Promise<ClaimOutcome | undefined> {
    const queue = this.queues.get(queueKey) ?? { emptied: undefined, probe: undefined };
    this.queues.set(queueKey, queue);
    while (queue.probe) await queue.probe;
    const known = this.workers.get(worker.id);
    if (queue.emptied?.wasWoken === false && known?.given === received && !known.watch.wasWoken) return undefined;

    const claiming = this.claimAndRemember(worker, queue, claim);
    if (queue.emptied) queue.probe = claiming.catch(() => undefined).then(() => (queue.probe = undefined));
    return claiming;
  }

  /** A submission has given the worker runs, and has not touched the queue. */
  noteGiven(workerId: string, given: number): void {
    const known = this.workers.get(workerId);
    if (known) known.given = given;
  }

  private async claimAndRemember(
    { id, environmentId }: Pick<WorkerRecord, 'id' | 'environmentId'>,
    queue: Queue,
    claim: () => Promise<ClaimOutcome | undefined>,
  ): Promise<ClaimOutcome | undefined> {
    // Taken before the look, so that what is committed during it counts as news.
    const [queueWatch, watch] = [this.wakeups.watch(`queue:${environmentId}`), this.wakeups.watch(`worker:${id}`)];
    this.workers.delete(id);
    const row = await claim();
    if (row?.status !== 'ready' || row.room === 0 || row.leftRuns) return row;
    this.workers.set(id, { given: row.given + row.attempts.length, watch });
    queue.emptied = row.found < row.room ? queueWatch : undefined;
    // Other claims passed over the runs that this one had locked and then left.
    if (row.attempts.length < row.found) this.wakeups.wake(`queue:${environmentId}`);
    return row;
  }
}
