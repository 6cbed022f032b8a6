import { countOf } from '@berthage/contracts';
import { Database, Problem, Settings } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { countQueued } from '../runs.store';
import { StorageLimit } from './storage-limit';

const RECOUNT_EVERY_MS = 30_000;
const RECOUNT_AT_LIMIT_MS = 250;

/** Bounds each environment's queue without counting it for every run: it is counted now and then, and tallied between. */
@Injectable()
export class QueueLimit {
  private readonly tallies = new LRUCache<string, { queued: number; countedAt: number }>({
    max: 100_000,
    ttl: RECOUNT_EVERY_MS,
    ignoreFetchAbort: true,
    fetchMethod: async (id) => ({ queued: await countQueued(this.database.queries, id), countedAt: Date.now() }),
  });

  constructor(
    private readonly database: Database,
    private readonly storageLimit: StorageLimit,
    private readonly settings: Settings,
  ) {}

  async admit(environment: { id: string; name: string }, runs: number): Promise<void> {
    this.storageLimit.admit(environment.id);
    const limit = this.settings.maxQueuedRuns;
    let tally = await this.tallies.forceFetch(environment.id);
    if (tally.queued + runs > limit && Date.now() - tally.countedAt > RECOUNT_AT_LIMIT_MS) {
      tally = await this.tallies.forceFetch(environment.id, { forceRefresh: true });
    }
    if (tally.queued + runs > limit) {
      throw new Problem(
        'RATE_LIMITED',
        `${environment.name} is at the limit of ${countOf(limit, 'queued run')} per environment. Waiting runs count toward it.`,
      );
    }
    tally.queued += runs;
  }
}
